from tests.fixtures import *  # noqa: F403
from tests.fixtures import _unset_seed  # noqa: F401
