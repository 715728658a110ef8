"""`synchronization`."""

from podwake.controllers.workflow.engine.spec.base import KeyRef, SpecStruct


class Mutex(SpecStruct):
    name: str
    namespace: str = ""
    database: bool = False


class Semaphore(SpecStruct):
    config_map_key_ref: KeyRef
    namespace: str = ""


class Synchronization(SpecStruct):
    mutexes: list[Mutex] = []
    semaphores: list[Semaphore] = []
    mutex: Mutex | None = None
    semaphore: Semaphore | None = None

    @property
    def locks(self) -> list[Mutex | Semaphore]:
        listed = (*self.semaphores, self.semaphore, *self.mutexes, self.mutex)
        return [lock for lock in listed if lock]
