from harness.public import public_jobyard  # noqa: F401
from shared.conftest import accounts  # noqa: F401
