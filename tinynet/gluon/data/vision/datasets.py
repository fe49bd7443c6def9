"""The classic image sets, read from disk and downloaded if they are not there."""

import gzip
import hashlib
import tempfile
import zlib
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from tinynet import formats
from tinynet.gluon.data.dataset import ArrayDataset, BatchReader, Function
from tinynet.gluon.data.items import Item, private
from tinynet.gluon.data.vision.folder import ImageFolderDataset as ImageFolderDataset  # as in Gluon
from tinynet.gluon.download import download
from tinynet.tensor import Tensor
from tinynet.tensor.numpy_style import preferred

MAX_FILE_BYTES = 160_000_000  # CIFAR-100's training set, the largest file, has 154 MB


class _LabelledImages(ArrayDataset):
    """Items are (uint8 image of shape (height, width, channels), int32 label)."""

    url: ClassVar[str]
    folder: ClassVar[str]
    checksums: ClassVar[dict[str, str]]  # of the unpacked files; only downloads are checked
    algorithm: ClassVar[str]

    def __init__(
        self,
        root: formats.PathLike | None = None,
        train: bool = True,
        transform: Function | None = None,
    ) -> None:
        if isinstance(root, bool):
            raise TypeError(f"the first argument is the folder `root`; write train={root}")
        folder = formats.expand(f"~/.mxnet/datasets/{self.folder}" if root is None else root)
        images, labels = self._read(folder, train)
        self._data: Any = Tensor.wrap(images)
        self._label, self._transform = labels.astype(np.int32), transform

    def _columns(self) -> list[Any]:
        return [self._data, self._label]

    def __getitem__(self, idx: Any) -> Item:
        item = preferred(super().__getitem__(idx))
        return item if self._transform is None else self._transform(*private(item))

    def _labels(self) -> np.ndarray | None:
        return super()._labels() if self._transform is None else None

    def _batch_reader(self) -> BatchReader | None:
        return super()._batch_reader() if self._transform is None else None

    def _read(self, root: Path, train: bool) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _unpack(self, archive: Path, root: Path) -> None:
        raise NotImplementedError

    def _install(self, root: Path, archives: list[str]) -> None:
        """Unpack each archive into `root`, downloading it first unless it is there."""
        import tarfile

        try:
            with tempfile.TemporaryDirectory() as scratch:
                for name in archives:
                    archive = root / name
                    if not archive.exists():
                        archive = Path(download(self.url + name, scratch))
                    self._unpack(archive, root)
        except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
            raise OSError(
                f"cannot get {type(self).__name__} ({error}). Fetch {' and '.join(archives)} "
                f"from {self.url} into the folder {root}"
            ) from error

    def _keep(self, source: IO[bytes] | gzip.GzipFile, target: Path) -> None:
        content = source.read(MAX_FILE_BYTES)
        digest = hashlib.new(self.algorithm, content, usedforsecurity=False).hexdigest()
        if digest != self.checksums[target.name]:
            raise OSError(f"{target.name} came with the wrong checksum, {digest}")
        target.parent.mkdir(parents=True, exist_ok=True)
        with formats.atomic_write(target) as file:
            file.write(content)


class MNIST(_LabelledImages):
    """Handwritten digits, 28x28 and grey: 60,000 to train on and 10,000 to test.

    `root` holds the IDX files, gzipped or not. `transform` takes an image and its label.
    """

    url, folder, algorithm = "https://ossci-datasets.s3.amazonaws.com/mnist/", "mnist", "md5"
    system_folder: ClassVar[Path | None] = None
    checksums: ClassVar = {
        "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
        "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
        "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
        "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
    }

    def _read(self, root: Path, train: bool) -> tuple[np.ndarray, np.ndarray]:
        names = [name for name in self.checksums if name.startswith("train") == bool(train)]

        def missing(folder: Path) -> list[str]:
            return [name + ".gz" for name in names if not _find_idx(folder, name).exists()]

        if len(missing(root)) == 2 and self.system_folder and not missing(self.system_folder):
            root = self.system_folder
        if missing(root):
            self._install(root, missing(root))
        paths = [_find_idx(root, name) for name in names]
        images, labels = map(formats.read_idx, paths)
        fits = images.ndim == 3 and labels.shape == images.shape[:1]
        if not fits or images.dtype != np.uint8 or labels.dtype.kind == "f":
            raise ValueError(
                f"{paths[0]} and {paths[1]} should hold n uint8 images and n integer labels, "
                f"not {images.dtype} {images.shape} and {labels.dtype} {labels.shape}"
            )
        return images[..., None], labels

    def _unpack(self, archive: Path, root: Path) -> None:
        with gzip.open(archive) as source:
            self._keep(source, root / archive.stem)


def _find_idx(folder: Path, name: str) -> Path:
    """The file under any of the names that it goes by once people have unzipped it."""
    spellings = [folder / n for n in (name, name.replace("-idx", ".idx"), name + ".gz")]
    return next((path for path in spellings if path.is_file()), spellings[-1])


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, laid out as MNIST. Debian's copy serves if `root` has none."""

    url, folder = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", "fashion-mnist"
    system_folder = Path("/usr/share/datasets/fashion-mnist")
    checksums: ClassVar = {
        "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
        "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
        "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
    }


class FashionMNISTSample(MNIST):
    """The part of Fashion-MNIST that ships with tinynet: 3,000 training and 1,000 test images.

    >>> image, label = FashionMNISTSample(train=False)[0]
    >>> image.shape, int(label)
    ((28, 28, 1), 9)
    """

    def __init__(self, train: bool = True, transform: Function | None = None) -> None:
        super().__init__(Path(__file__).with_name("fashion_mnist_sample"), train, transform)

    def _install(self, root: Path, archives: list[str]) -> None:
        raise FileNotFoundError(f"this installation of tinynet lacks {root / archives[0]}")


class CIFAR10(_LabelledImages):
    """Colour photos, 32x32, of 10 classes: 50,000 to train on and 10,000 to test.

    `root` holds the binary version: its archive, its folder or its .bin files.
    """

    url, folder, algorithm = "https://www.cs.toronto.edu/~kriz/", "cifar10", "sha1"
    archive, archive_folder = "cifar-10-binary.tar.gz", "cifar-10-batches-bin"
    _classes: tuple[int, ...] = (10,)
    _label_column = 0
    checksums: ClassVar = {
        "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
        "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
        "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
        "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
        "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
        "test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c",
    }

    def _read(self, root: Path, train: bool) -> tuple[np.ndarray, np.ndarray]:
        names = [name for name in self.checksums if name.startswith("test") != bool(train)]

        def complete(folder: Path) -> bool:
            return all((folder / name).exists() for name in names)

        folder = root / self.archive_folder if complete(root / self.archive_folder) else root
        if not complete(folder):
            self._install(root, [self.archive])
        images, labels = formats.read_cifar([folder / name for name in names], self._classes)
        return images, labels[:, self._label_column]

    def _unpack(self, archive: Path, root: Path) -> None:
        import tarfile

        wanted = set(self.checksums)
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                name = member.name.rpartition("/")[2]  # the archive never chooses where to write
                if name in wanted and member.isfile() and (source := members.extractfile(member)):
                    wanted.remove(name)
                    if not (root / name).exists():
                        self._keep(source, root / name)
        if wanted:
            raise OSError(f"{archive.name} lacks {min(wanted)}")


class CIFAR100(CIFAR10):
    """As CIFAR10, with 20 classes, or 100 if `fine_label`."""

    folder, archive, archive_folder = "cifar100", "cifar-100-binary.tar.gz", "cifar-100-binary"
    _classes = (20, 100)
    checksums: ClassVar = {
        "train.bin": "e207cd2e05b73b1393c74c7f5e7bea451d63e08e",
        "test.bin": "8fb6623e830365ff53cf14adec797474f5478006",
    }

    def __init__(
        self,
        root: formats.PathLike | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: Function | None = None,
    ) -> None:
        self._label_column = int(bool(fine_label))
        super().__init__(root, train, transform)
