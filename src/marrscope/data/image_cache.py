"""Decoded photos, held in memory up to a budget."""

import threading
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from marrscope.data.readers.file_discovery import read_files
from marrscope.data.readers.images import BACKGROUND_LEVELS, DecodedImage, read_image, select_background_level
from marrscope.utils.hashing import compute_hash
from marrscope.utils.threads import map_in_threads

MAX_CACHE_BYTES = 1 << 29


def get_cache_capacity(image_size: int) -> int:
    """Return how many uint8 RGB images of side length `image_size` fit in `MAX_CACHE_BYTES`."""
    return MAX_CACHE_BYTES // (3 * image_size**2)


def resize_images(images: Tensor, image_size: int) -> Tensor:
    """Resize square uint8 `images` `[N, C, H, H]` to `[N, C, image_size, image_size]`, with anti-aliasing."""
    if images.shape[-1] == image_size:
        return images
    resized = functional.interpolate(images.float(), image_size, mode="bilinear", antialias=True)
    return resized.round_().to(torch.uint8)


class ImageCache:
    """Image files, all validated on construction. Those beyond `MAX_CACHE_BYTES` are decoded again on each use.

    Args:
        paths: The image files.
        image_size: Side length at which they are decoded, in pixels.
        crop: Make each image square by a center crop; otherwise by padding.

    Attributes:
        paths: The image files, in index order.
        background_level: The gray level of padding and transparent pixels. All images share it, so that it is no
            cue to an object's identity.
        fingerprint: Hash of the files' contents and of `background_level`.

    Raises:
        InputError: Lists the files that cannot be decoded.
    """

    def __init__(self, paths: Iterable[Path], image_size: int, *, crop: bool) -> None:
        self.paths = list(paths)
        self._image_size = image_size
        self._crop = crop
        self._cache: dict[Path, np.ndarray] = {}
        self.background_level = BACKGROUND_LEVELS[0]
        content_hashes, visible_fractions = self._fill_cache()
        self.fingerprint = compute_hash(content_hashes)
        background_level = select_background_level(visible_fractions)
        if background_level != self.background_level:
            self.background_level = background_level
            self.fingerprint = compute_hash(content_hashes, background_level)
            self._fill_cache()

    def _fill_cache(self) -> tuple[list[str], list[np.ndarray]]:
        """Decode every file. Return the content hashes, and the visible fractions of the transparent images."""
        self._cache.clear()
        max_cached_count = get_cache_capacity(self._image_size)
        visible_fractions = {}
        lock = threading.Lock()

        def cache_and_hash(path: Path) -> str:
            image = self._read_image(path)
            with lock:
                if len(self._cache) < max_cached_count:
                    self._cache[path] = image.pixels
                if image.visible_fractions is not None:
                    visible_fractions[path] = image.visible_fractions
            return image.content_hash

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            content_hashes = read_files(cache_and_hash, self.paths)
        return content_hashes, [visible_fractions[path] for path in sorted(visible_fractions)]

    def _read_image(self, path: Path) -> DecodedImage:
        return read_image(path, self._image_size, crop=self._crop, background_level=self.background_level)

    def __len__(self) -> int:
        return len(self.paths)

    def _load_pixels(self, path: Path) -> np.ndarray:
        if path in self._cache:
            return self._cache[path]
        return self._read_image(path).pixels

    def load_images(self, indices: np.ndarray, image_size: int) -> Tensor:
        """Return the images `indices` `[N]` as uint8 `[N, 3, image_size, image_size]`, on the CPU."""
        paths = [self.paths[index] for index in indices]
        if len(self._cache) == len(self):
            pixels = [self._cache[path] for path in paths]
        else:
            pixels = map_in_threads(self._load_pixels, paths)
        return resize_images(torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2), image_size)
