"""One's own pictures: sorted into a folder per class, or beside a folder of masks."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tinynet import formats
from tinynet.gluon.data.batchify import gathered
from tinynet.gluon.data.dataset import BatchReader, Dataset, Function
from tinynet.gluon.data.items import Item
from tinynet.gluon.data.sampler import check_count
from tinynet.gluon.data.vision.cache import Cache
from tinynet.tensor import Tensor
from tinynet.tensor.numpy_style import preferred

type Color = int | tuple[int, int, int]
SYSTEM_LITTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"}
ENDINGS = " ".join(formats.PICTURE_SUFFIXES)
TRAINING_FOLDERS = "train", "training", "Train", "Training"
HELD_OUT = re.compile(r"val(id(ation)?)?|test(ing)?", re.IGNORECASE)  # as in "seg_test"
MASK_SUFFIX = re.compile(r"[-_.](mask|label|seg|segmentation|gt)$", re.IGNORECASE)


class _Pictures(Dataset):
    """Items made from files, which are decoded once for as long as there is room to keep them."""

    items: Sequence[tuple[str, object]]

    def __init__(self, flag: int, transform: Function | None, cache_mb: float) -> None:
        if flag not in (0, 1):
            hint = ". Pass a transform to transform_first" if callable(flag) else ""
            raise ValueError(f"flag is 1 for colour or 0 for grey, got {flag!r:.60}{hint}")
        if hasattr(transform, "_batched") and not getattr(transform, "_takes_mask", False):
            raise TypeError("`transform` gets the label too. Use .transform_first(transform)")
        self._color, self._transform = bool(flag), transform
        self._cache = Cache(cache_mb)

    def __len__(self) -> int:
        return len(self.items)

    def _finished(self, image: np.ndarray, label: Item) -> Item:
        item = preferred((Tensor(image, image.dtype), label))
        return item if self._transform is None else self._transform(*item)

    def _mean_size(self) -> float | None:
        sizes = [os.path.getsize(path) for path, _ in self.items[:: len(self) // 32 + 1]]
        return sum(sizes) / len(sizes) if sizes and self._transform is None else None


class ImageFolderDataset(_Pictures):
    """Items are (uint8 image, label), from files laid out as `root/class name/picture`.

    `synsets` lists the class names in label order and `items` the (file name, label) pairs.

    - flag: 1 for images of (height, width, 3), or 0 for (height, width, 1).
    - transform: takes an image and its label.
    - classes: the names in label order, such as another dataset's `synsets`. By default they are
      the sorted folder names: those of a "train" folder beside `root`, if it has all of these.
    - short_side: larger pictures are shrunk to this as they are decoded, which is much quicker.
    - cache_mb: how much memory decoded pictures may be kept in.
    """

    def __init__(
        self,
        root: formats.PathLike,
        flag: int = 1,
        transform: Function | None = None,
        classes: Iterable[str] | None = None,
        short_side: int | None = None,
        cache_mb: float = 1024,
    ) -> None:
        super().__init__(flag, transform, cache_mb)
        if short_side is not None:
            check_count("short_side", short_side, 1)
        self._short_side, top = short_side, _folder(root)
        folders = _class_folders(top)
        self.synsets = _all_classes(top, list(folders)) if classes is None else list(classes)
        labels = {_composed(name): label for label, name in enumerate(self.synsets)}
        if len(labels) < len(self.synsets) or isinstance(classes, str):
            raise ValueError(f"classes is a list of different names, got {classes!r}")
        if unknown := [name for name in folders if name not in labels]:
            raise ValueError(f"{root} has a folder {unknown[0]!r}, not in classes {self.synsets}")
        found, skipped = _pictures_in(folders.values())
        if not found:
            inner = (
                f". Did you mean {skipped[0].parent}?" if skipped and skipped[0].is_dir() else ""
            )
            raise ValueError(
                f"{root} has no images laid out as {root}/CLASS/FILE ({ENDINGS}){inner}"
            )
        _warn_of(skipped)
        self.items: list[tuple[str, int]] = [
            (str(path), labels[_composed(path.parent.name)]) for path in found
        ]

    def __getitem__(self, idx: int) -> Item:
        path, label = self.items[_position(idx)]
        return self._finished(self._cache.read(path, self._decode), label)

    def _decode(self, path: str) -> np.ndarray:
        return formats.read_picture(path, self._color, self._short_side)

    def _batch_reader(self) -> BatchReader | None:
        def read(indices: np.ndarray) -> Item:
            paths, labels = zip(*[self.items[index] for index in indices.tolist()])
            images = (self._cache.read(path, self._decode) for path in paths)
            return gathered(images), np.array(labels)

        return read if self._transform is None else None

    def _labels(self) -> np.ndarray | None:
        return None if self._transform else np.array([label for _, label in self.items])

    def _file_bytes(self) -> float | None:
        return self._mean_size()


class ImageMaskDataset(_Pictures):
    """Items are (uint8 image, int32 mask of shape (height, width)), from two folders.

    The mask of `a.jpg` is `a.png` or `a_mask.png`, and `items` lists the pairs of file names.
    Labels are the masks' palette indices or grey levels; masks of only 0 and 255 give 0 and 1.
    `colors` gives them otherwise: a list of each class's grey level or (red, green, blue), or a
    dict from those to labels. `flag`, `transform` and `cache_mb` are as in ImageFolderDataset.
    """

    _has_masks = True

    def __init__(
        self,
        images: formats.PathLike,
        masks: formats.PathLike,
        flag: int = 1,
        transform: Function | None = None,
        colors: Sequence[Color] | dict[Color, int] | None = None,
        cache_mb: float = 1024,
    ) -> None:
        super().__init__(flag, transform, cache_mb)
        if _folder(images).samefile(_folder(masks)):
            raise ValueError(f"images and masks go in two folders, but both are {images}")
        (pictures, skipped), (drawn, others) = (_pictures_in([_folder(f)]) for f in (images, masks))
        if not pictures:
            raise ValueError(f"{images} has no images ({ENDINGS})")
        self.items: list[tuple[str, str]] = _pair(pictures, drawn, masks)
        _warn_of(skipped + others)
        if colors is None and all(_is_black_and_white(mask) for _, mask in self.items):
            colors = [0, 255]
        if colors is not None:
            if not all(
                np.shape(c) in ((), (3,)) and np.array(c).dtype.kind in "iu" for c in colors
            ):
                raise ValueError(f"a colour is a grey level or (red, green, blue), got {colors!r}")
            pairs = colors.items() if isinstance(colors, dict) else zip(colors, range(len(colors)))
            self._label_of = {int(_packed(np.array(c), np.ndim(c) > 0)): n for c, n in pairs}
        self._colors = colors

    def __getitem__(self, idx: int) -> Item:
        image_path, mask_path = self.items[_position(idx)]
        image = self._cache.read(image_path, lambda path: formats.read_picture(path, self._color))
        mask = self._cache.read(mask_path, self._decode_mask)
        if mask.shape != image.shape[:2]:
            raise ValueError(
                f"{image_path} is {image.shape[1]}x{image.shape[0]}, but its mask {mask_path} is "
                f"{mask.shape[1]}x{mask.shape[0]}"
            )
        return self._finished(image, Tensor(mask, np.int32))

    def _decode_mask(self, path: str) -> np.ndarray:
        in_color = self._colors is not None and any(map(np.ndim, self._colors))
        cells = formats.read_mask(path, in_color)
        if self._colors is None:
            if cells.ndim == 3 or (cells.dtype.kind == "f" and (cells % 1).any()):
                raise ValueError(
                    f"the mask {path} holds colours or fractions, not labels. Say which is which "
                    "class, as in colors=[(0, 0, 0), (255, 0, 0)]"
                )
            return cells
        known, labels = np.array(sorted(self._label_of.items())).T
        cells = cells * np.uint8(255) if cells.dtype == bool else cells
        codes = _packed(cells, cells.ndim == 3)
        places = np.searchsorted(known, codes).clip(max=len(known) - 1)
        if (strange := known[places] != codes).any():
            raise ValueError(
                f"the mask {path} holds {cells[strange][0].tolist()}, besides "
                f"{list(self._colors)}. List every colour or grey level in `colors`"
            )
        return labels.astype(np.int32)[places]

    def _file_bytes(self) -> float | None:
        return self._mean_size()


def _position(idx: int) -> int:
    if isinstance(idx, slice):
        raise TypeError("a folder gives one item at a time. For a part, use .sample(range(a, b))")
    return idx


def _packed(cells: np.ndarray, in_color: bool) -> np.ndarray:
    """One number for each grey level or colour."""
    return cells @ np.array([2**16, 2**8, 1]) if in_color else cells


def _is_black_and_white(mask: str) -> bool:
    cells = formats.read_mask(mask)
    return cells.ndim == 2 and bool(((cells == 0) | (cells == 255)).all())


def _pair(
    pictures: list[Path], masks: list[Path], folder: formats.PathLike
) -> list[tuple[str, str]]:
    wanted = {_composed(path.stem) for path in pictures}
    by_name: dict[str, list[Path]] = {}
    for mask in masks:
        name = _composed(mask.stem)
        by_name.setdefault(name if name in wanted else MASK_SUFFIX.sub("", name), []).append(mask)
    pairs = []
    for path in pictures:
        own = by_name.get(_composed(path.stem), [])
        if len(own) != 1:
            raise ValueError(
                f"{path} needs one mask in {folder}, such as {path.stem}.png, and has "
                f"{[mask.name for mask in own] or 'none'}"
            )
        pairs.append((str(path), str(own[0])))
    return pairs


def _all_classes(root: Path, own: list[str]) -> list[str]:
    """A validation folder that lacks a class must not shift the labels of the others."""
    alike = [
        HELD_OUT.sub(word, root.name) for word in TRAINING_FOLDERS if HELD_OUT.search(root.name)
    ]
    for name in *alike, *TRAINING_FOLDERS:
        beside = root.absolute().parent / name
        if beside.is_dir() and set(own) <= set(theirs := list(_class_folders(beside))):
            return theirs
    return own


def _folder(path: formats.PathLike) -> Path:
    folder = formats.expand(path)
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder.absolute()}")
    return folder


def _class_folders(root: Path) -> dict[str, Path]:
    return {_composed(entry.name): root / entry.name for entry in _visible(root) if entry.is_dir()}


def _pictures_in(folders: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The pictures, and all else."""
    pictures: list[Path] = []
    others: list[Path] = []
    for folder in folders:
        for entry in _visible(folder):
            is_picture = (
                entry.name.lower().endswith(formats.PICTURE_SUFFIXES) and not entry.is_dir()
            )
            (pictures if is_picture else others).append(folder / entry.name)
    return pictures, others


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [e for e in entries if e.name[0] != "." and e.name.lower() not in SYSTEM_LITTER]
    return sorted(shown, key=lambda entry: entry.name)


def _composed(name: str) -> str:
    """macOS may spell é as e and an accent, where other systems have one letter."""
    return unicodedata.normalize("NFC", name)


def _warn_of(skipped: list[Path]) -> None:
    if skipped:
        message = f"skipped {len(skipped)} entries such as {skipped[0]}; images end in {ENDINGS}"
        warnings.warn(message, stacklevel=3)
