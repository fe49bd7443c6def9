"""What `np` adds to NumPy or leaves out: dtypes, two kinds of tensor, random draws and messages."""

import copy
import pickle

import numpy
import pytest
from support import ready, same

import tinynet
from tinynet import Tensor, autograd, gluon, nd, nn, np, npx


@pytest.fixture
def np_mode():
    npx.set_np()
    yield
    npx.reset_np()


def test_python_numbers_become_float32_and_arrays_keep_their_dtype():
    made = np.array([1, 2]), np.arange(3), np.full(2, 7), np.linspace(0, 1), np.add(1, 2), np.eye(2)
    assert all(x.dtype == np.float32 and x.dtype == "float32" for x in made)
    assert np.array([True]).dtype == np.bool_ and np.array(numpy.arange(2)).dtype == np.int64
    x, wide = np.ones(2), numpy.ones(2)
    mixed = x + wide, wide * x, np.maximum(wide, x), np.stack([wide, x]), np.dot(wide, x)
    assert all(type(y) is np.ndarray and y.dtype == np.float32 for y in mixed)


@pytest.mark.parametrize("where", [np.where, nd.where])
@pytest.mark.parametrize(
    ("dtype", "value"), [("int64", 2**24 + 1), ("uint8", 255), ("float64", 0.1)]
)
def test_where_keeps_the_dtype_of_what_it_chooses(where, dtype, value):
    values = np.array([value, value], dtype)
    for mask in nd.array([1, 0]), np.array([True, False]):
        chosen = where(mask, values, 0)
        assert chosen.dtype == values.dtype and chosen.tolist() == [value, 0]


def test_each_kind_keeps_its_meaning_when_they_are_mixed(np_mode):
    a, b = nd.ones((2, 3)), np.ones((2, 3))
    assert (a.sum().shape, a.flatten().shape, (a > 0).dtype) == ((1,), (2, 3), np.float32)
    assert (b.sum().shape, b.flatten().shape, (b > 0).dtype) == ((), (6,), np.bool_)
    assert (type(a + b), type(b + a), type(np.exp(a))) == (Tensor, np.ndarray, np.ndarray)
    assert nd.flatten(b).shape == (2, 3) and nd.reshape(b, (0, -1)).shape == (2, 3)
    a.attach_grad()
    with autograd.record():
        y = (a.as_np_ndarray().ravel() * 2).as_nd_ndarray().sum()
    y.backward()
    assert type(a) is type(y) is Tensor and a.grad.tolist() == [[2] * 3] * 2


def test_set_np_decides_what_parameters_and_loaders_give(np_mode):
    def kinds():
        weight = ready(nn.Dense(1, in_units=2)).weight
        batch = next(iter(gluon.data.DataLoader(gluon.data.ArrayDataset(*numpy.ones((2, 3))), 3)))
        return set(
            map(type, [weight.data(), weight.grad(), *batch, *gluon.rnn.GRU(1).begin_state(1)])
        )

    assert kinds() == {np.ndarray} and npx.is_np_array()
    npx.reset_np()
    assert kinds() == {Tensor} and not npx.is_np_array()


def test_a_net_trains_alike_under_set_np(np_mode):
    def trained(make):
        tinynet.random.seed(1)
        net = nn.Sequential(nn.Embedding(5, 6), gluon.rnn.GRU(4, layout="NTC"), nn.Conv1D(3, 2))
        net.add(nn.BatchNorm(), nn.LeakyReLU(0.1), nn.Dropout(0.2), nn.Flatten(), nn.Dense(2))
        x, y = make(numpy.arange(24).reshape(8, 3) % 5), make(numpy.arange(8) % 2)
        trainer = gluon.Trainer(ready(net).collect_params(), "adam")
        for _ in range(3):
            with autograd.record():
                loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y)
            loss.backward()
            trainer.step(8)
        return loss

    ours = trained(np.array)
    npx.reset_np()
    same(ours, trained(nd.array))
    assert type(ours) is np.ndarray


def test_gradients_flow_through_a_list_of_tensors():
    x = np.array([2, 3])
    x.attach_grad()
    with autograd.record():
        y = np.sum(np.array([[x[0] * x[1], 1], x]))
    y.backward()
    assert repr(x.grad) == "array([4., 3.])"


def test_printing_copying_and_writing():
    x = np.arange(3, dtype="int32")
    x[x > 0] = np.array(5)
    x[0] += 1
    assert (repr(x), str(x), f"{x[1]} {x.mean():.1f}") == (
        "array([1, 5, 5], dtype=int32)",
        "[1 5 5]",
        "5 3.7",
    )
    assert repr(pickle.loads(pickle.dumps(x))) == repr(copy.deepcopy(x)) == repr(x)
    y = np.array([3, 1, 2])
    y.sort()
    assert np.add(y, 1, out=y) is y and y.tolist() == [2, 3, 4]


@pytest.mark.parametrize("read", [np.genfromtxt, np.loadtxt])
def test_reading_a_table(read, tmp_path):
    (tmp_path / "table").write_text("1,2\n3,4\n")
    assert repr(read(tmp_path / "table", delimiter=",")[1]) == "array([3., 4.])"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform", (1, 3)),
        ("uniform", ([0, 1], 3)),
        ("normal", (1, 2)),
        ("normal", ([0, 5], [1, 2])),
        ("random", ()),
        ("randint", (4,)),
        ("exponential", (2,)),
        ("gamma", (2, 0.5)),
        ("beta", (2, 5)),
        ("multinomial", (6, [1 / 6, 1 / 3, 1 / 2])),
        ("choice", (5,)),
        ("choice", ([1.0, 5.0],)),
    ],
)
def test_draws_have_numpys_shapes_and_moments(name, arguments):
    ours, theirs = getattr(np.random, name), getattr(numpy.random.RandomState(0), name)
    assert ours(*arguments).shape == numpy.shape(theirs(*arguments))
    got, want = (draw(*arguments, size=(20_000, 2)) for draw in (ours, theirs))
    assert type(got) is np.ndarray and numpy.dtype(got.dtype).kind == want.dtype.kind
    same(got.mean(0), want.mean(0), 0.05)
    same(got.std(0), want.std(0), 0.05)


def test_seeded_orders():
    def draws():
        np.random.seed(3)
        np.random.shuffle(x := np.arange(20))
        return x.tolist(), np.random.permutation(20).tolist()

    assert draws() == draws() and all(sorted(x) == list(range(20)) != x for x in draws())
    assert np.random.rand(2, 3).shape == np.random.randn(2, 3).shape == (2, 3)
    assert np.random.choice(3, 5, p=np.array([0, 1, 0])).tolist() == [1] * 5


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: np.zeros(2, 3), r"np.zeros\(\(2, 3\)\)"),
        (lambda: np.array(1, 2, 3), "one list"),
        (lambda: np.concatenate(X, X), "in one list"),
        (lambda: np.concatenate([X.sum(), X.sum()]), "np.stack"),
        (lambda: np.stack([X, X.T]), r"equal shapes, got \(2, 3\) and \(3, 2\)"),
        (lambda: X.reshape(0, -1), "Only nd.reshape has the codes"),
        (lambda: X.reshape(4, -1), "which has 6 elements"),
        (lambda: np.max(X, X), "use np.maximum"),
        (lambda: X.sum(0, np.float64), "Give dtype by name"),
        (lambda: np.squeeze(X, 0), "its size is not 1"),
        (lambda: np.split(X, 2, 1), "array_split"),
        (lambda: np.dot(X, X), "3 columns to match the right's 2 rows"),
        (lambda: np.einsum("ij,jk->ik", X, X), "unequal axes"),
        (lambda: np.einsum("i->i", X), "one letter for each axis"),
        (lambda: np.einsum("ij->k", X), "may only name"),
        (lambda: np.linalg.inv(X), "square matrix"),
        (lambda: np.linalg.norm(X, 2), "'fro'"),
        (lambda: np.random.rand((2, 3)), r"np.random.rand\(2, 3\)"),
        (lambda: np.random.normal((2, 3), size=5), "size"),
        (lambda: np.random.multinomial(1, [0.5, 0.2]), "sum to 1"),
        (lambda: np.softmax, "npx.softmax"),
        (lambda: np.polyfit, r"numpy.polyfit on x.asnumpy\(\)"),
        (lambda: npx.softmax(X, 1), "axis by name"),
    ],
)
def test_mistakes_say_what_to_change(mistake, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        mistake()


@pytest.mark.parametrize("side", [3, 200])
@pytest.mark.parametrize(
    "view",
    [
        lambda module, x: x.T,
        lambda module, x: x.swapaxes(0, 1)[1:].T,
        lambda module, x: module.moveaxis(x, 0, -1),
        lambda module, x: module.flip(x, 0),
        lambda module, x: module.rot90(x),
    ],
)
def test_a_write_through_a_view_reaches_the_array(view, side):
    expected = numpy.arange(side * side * 2, dtype="float32").reshape(side, 2, side)
    x = np.array(expected)
    for module, array in (numpy, expected), (np, x):
        seen = view(module, array)
        seen[0] = 0
        seen += 1
    numpy.testing.assert_array_equal(x.asnumpy(), expected)


def test_a_transpose_is_a_view_within_a_block_too():
    class Clearing(nn.Block):
        def forward(self, x):
            y = x * 2
            y.T[0] = 0
            return y, x.T

    x = np.ones((2, 2))
    y, seen = Clearing()(x)
    seen[1] = 5
    assert (y.tolist(), x.tolist()) == ([[0, 2], [0, 2]], [[1, 5], [1, 5]])


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("shape", [(2, 3, 1), (4, 16, 30, 20), (1, 2, 3, 4, 2)])
def test_padding_the_spatial_axes(mode, shape):
    widths = [(0, 0), (0, 0), (2, 5), (0, 1), (0, 0)][: len(shape)]
    cells = numpy.arange(numpy.prod(shape)).reshape(shape)
    x, expected = np.array(cells, "float32"), numpy.pad(cells, widths, mode)
    x.attach_grad()
    with autograd.record():
        y = np.pad(x, widths, mode)
    y.backward()
    numpy.testing.assert_array_equal(y.asnumpy(), expected)
    numpy.testing.assert_array_equal(x.grad.asnumpy().ravel(), numpy.bincount(expected.ravel()))
