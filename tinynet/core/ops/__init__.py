"""Each op's meaning, in NumPy, beside its gradient. No fast code lives here."""

from tinynet.core.ops.activations import *  # noqa: F403
from tinynet.core.ops.conv import *  # noqa: F403
from tinynet.core.ops.elementwise import *  # noqa: F403
from tinynet.core.ops.grouped import *  # noqa: F403
from tinynet.core.ops.linalg import *  # noqa: F403
from tinynet.core.ops.norm import *  # noqa: F403
from tinynet.core.ops.pool import *  # noqa: F403
from tinynet.core.ops.recurrent import *  # noqa: F403
from tinynet.core.ops.reduce import *  # noqa: F403
from tinynet.core.ops.resample import *  # noqa: F403
from tinynet.core.ops.shape import *  # noqa: F403
from tinynet.core.ops.softmax import *  # noqa: F403
