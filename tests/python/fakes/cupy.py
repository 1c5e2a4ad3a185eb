"""The parts of CuPy that the start-up hook touches. An allocation says where it came from."""

from types import SimpleNamespace


class CUDARuntimeError(RuntimeError):
    status = 2


class OutOfMemoryError(MemoryError):
    pass


class MemoryPool:
    def malloc(self, size):
        return SimpleNamespace(origin="pool")

    def get_limit(self):
        return 0


def get_default_memory_pool():
    return MemoryPool()


def malloc_async(size):
    if size > 1000:
        raise CUDARuntimeError
    return SimpleNamespace(origin="stream", ptr=1, device_id=0)


def set_allocator(allocator=None):
    cuda.allocator = allocator


cuda = SimpleNamespace(
    allocator=MemoryPool().malloc,
    get_allocator=lambda: cuda.allocator,
    set_allocator=set_allocator,
    get_device_id=lambda: 0,
    stream=SimpleNamespace(ptr=0),
    get_current_stream=lambda: cuda.stream,
    malloc_async=malloc_async,
    malloc_managed=object(),
    MemoryPool=MemoryPool,
    ExternalStream=type("ExternalStream", (), {}),
    UnownedMemory=lambda ptr, size, owner, device_id: SimpleNamespace(owner=owner),
    MemoryPointer=lambda memory, offset: SimpleNamespace(mem=memory),
    runtime=SimpleNamespace(CUDARuntimeError=CUDARuntimeError),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
)
