from contextvars import ContextVar

PROGRESS_DELAY_SECONDS: float
is_progress_managed: ContextVar[bool]

class ThreadContext:
    def __init__(self, workers: int) -> None: ...
    def cancel(self) -> None: ...
    @property
    def cancelled(self) -> bool: ...
