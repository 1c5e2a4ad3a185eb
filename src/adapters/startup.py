"""Adapts Python frameworks as they are imported, so that each array is one guarded allocation.

The library runs this text once in every CPython from 3.8 on, just before `site`, in globals of its
own. Most processes never import a framework, so nothing but `sys` is imported until one does.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
else:
    Any = object

SPLIT: bool = globals()["SPLIT"]  # --pools=split; the library defines it

TORCH_SETTINGS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
TORCH_BACKEND = "backend:cudaMallocAsync"
JAX_SETTINGS = ("XLA_PYTHON_CLIENT_ALLOCATOR", "XLA_PYTHON_CLIENT_PREALLOCATE")

# Talking to the library


def library() -> Any:
    import ctypes

    return ctypes.PyDLL(None)  # type: ignore[arg-type, unused-ignore]


def note(sentence: str) -> None:
    library().gpuguard_v1_note(sentence.encode(errors="replace"))


def pool_whole(sentence: str) -> None:
    library().gpuguard_v1_pool_whole(sentence.encode(errors="replace"))


def set_switches(names: "tuple[str, ...]") -> None:
    """Undoes what the script has done to the switches, and copies `names` into os.environ."""
    import ctypes
    import os

    process = library()
    process.gpuguard_v1_set_switches()
    process.getenv.restype = ctypes.c_char_p
    for name in map(os.fsencode, names):
        value = process.getenv(name)
        if value is not None:
            os.environb[name] = value


def explain_before_exit() -> None:
    """A library can raise on a fault before gpuguard has met it. The report can name tensors only
    while the interpreter and the exception's frames are still there."""
    import atexit
    import ctypes

    def await_report() -> None:
        if hasattr(sys, "last_traceback"):
            ctypes.CDLL(None).gpuguard_v1_checkpoint()  # CDLL lets go of the GIL

    atexit.register(await_report)


def override(owner: Any, name: str, replacement: Any) -> None:
    """Routes calls of owner.name, if this version has it, to replacement(original, ...)."""
    import functools

    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, call)


# PyTorch


def torch_is_split() -> bool:
    """Asked at each use, since a program can plug in its own allocator after the import."""
    backend = getattr(sys.modules["torch"]._C, "_cuda_getAllocatorBackend", None)
    return SPLIT and backend is not None and backend() == "cudaMallocAsync"


def override_when_split(owner: Any, name: str, replacement: Any) -> None:
    def choose(original: Any, *args: Any, **kwargs: Any) -> Any:
        if torch_is_split():
            return replacement(original, *args, **kwargs)
        return original(*args, **kwargs)

    override(owner, name, choose)


def refusal(feature: str) -> RuntimeError:
    sentence = f"{feature} needs PyTorch's own memory pool; run with --pools=keep"
    note(sentence + ".")
    return RuntimeError("gpuguard: " + sentence)


def drop_torch_setting(setting: str) -> None:
    import os

    for name in TORCH_SETTINGS:
        parts = os.environ.get(name, "").split(",")
        others = [part for part in parts if part.replace(" ", "") != setting]
        if not others:
            del os.environ[name]
        elif others != parts:
            os.environ[name] = ",".join(others)


def before_torch() -> None:
    import os

    # Our setting from the start of the process would hide those that the script has made since.
    drop_torch_setting(TORCH_BACKEND)
    set_switches(TORCH_SETTINGS)
    # This only saves NCCL a copy, and needs a hook that the backend lacks.
    for prefix in ("TORCH_", ""):
        os.environ.pop(prefix + "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", None)


def after_torch(torch: Any) -> None:
    explain_before_exit()
    lend_backward_stack(torch.autograd)
    override(torch._C, "_cuda_init", start_torch_cuda)
    if SPLIT:
        stand_in_for_memory_history(torch)
        refuse_pool_features(torch)
        hide_backend_warnings()


def start_torch_cuda(start: Any) -> Any:
    if torch_is_split():
        # Set after the import, this is too late to count, and PyTorch asserts that it agrees.
        drop_torch_setting("backend:native")
    elif sys.modules["torch"].cuda.get_allocator_backend() == "pluggable":
        note("PyTorch used the program's own allocator; only its requests to CUDA were guarded.")
    return start()


def lend_backward_stack(autograd: Any) -> None:
    run = getattr(autograd, "_engine_run_backward", None)
    if run is None:
        return
    lend_stack = library().gpuguard_v1_lend_stack

    def run_backward(*args: Any, **kwargs: Any) -> Any:
        lend_stack(1)
        try:
            return run(*args, **kwargs)
        finally:
            lend_stack(0)

    autograd._engine_run_backward = run_backward
    # Under a compiled training step Dynamo would try to compile this frame too.
    AFTER["torch._dynamo.eval_frame"] = lambda dynamo: dynamo.skip_code(run_backward.__code__)


def stand_in_for_memory_history(torch: Any) -> None:
    """The backend keeps no history and raises when asked for it. A job should outlive that."""

    def ignore(*_: Any, **__: Any) -> None:
        note("PyTorch's memory history and snapshots were empty; --pools=keep brings them back.")

    def snapshot(*_: Any, **__: Any) -> Any:
        ignore()
        traces: Any = [[] for _ in range(torch.cuda.device_count())]
        return {
            "segments": [],
            "device_traces": traces,
            "allocator_settings": {},
            "external_annotations": [],
        }

    override_when_split(torch._C, "_cuda_record_memory_history", ignore)
    override_when_split(torch._C, "_cuda_record_memory_history_legacy", ignore)
    override_when_split(torch._C, "_cuda_attach_out_of_memory_observer", ignore)
    override_when_split(torch._C, "_cuda_memorySnapshot", snapshot)
    override_when_split(torch._C, "_cuda_isHistoryEnabled", lambda _: False)


def refuse_pool_features(torch: Any) -> None:
    import threading

    sharing = "Sharing a CUDA tensor between processes"

    def send(original: Any, storage: Any) -> Any:
        if storage.nbytes() == 0:
            return original(storage)
        error = refusal(sharing)
        if threading.current_thread().name != "QueueFeederThread":
            raise error
        # A Queue would drop the item and leave its reader waiting for ever. Send a handle that
        # leads nowhere, so that the reader gets the error.
        return storage.device.index, b"gpuguard", storage.nbytes(), 0, b"", 0, b"", False

    def receive(*_: Any) -> None:
        raise refusal(sharing)

    def make_pool(*_: Any, **__: Any) -> None:
        raise refusal("torch.cuda.MemPool")

    override_when_split(torch.UntypedStorage, "_share_cuda_", send)
    override_when_split(torch.UntypedStorage, "_new_shared_cuda", receive)
    if hasattr(torch.cuda, "MemPool"):
        override_when_split(torch.cuda.MemPool, "__init__", make_pool)


def hide_backend_warnings() -> None:
    """They are about a backend that the user did not choose."""
    import warnings

    warnings.filterwarnings(
        "ignore",
        "(For )?backend:cudaMallocAsync"
        "|Attempting uncaptured free of a captured allocation"
        r"|freeAsync\(\) was called on an uncaptured allocation"
        "|Called record_stream on tensor whose original creation stream",
    )


def skip_replay() -> str:
    note("torch.compile ran its kernels without CUDA graphs; --pools=keep brings those back.")
    return "gpuguard's --pools=split"


def after_inductor(output_code: Any) -> None:
    """Inductor's graph trees checkpoint the native pool, so run the compiled code as it is."""

    def without_graphs(value: Any) -> Any:
        # Copies only: the flag is shared with the backward pass's compilation, and so would reach
        # the cache on disk that later runs without gpuguard read.
        if isinstance(value, dict) and "cudagraphs" in value:
            return {**value, "cudagraphs": without_graphs(value["cudagraphs"])}
        if type(value).__name__ == "BoxedBool" and value:
            skip_replay()
            return type(value)(False)
        return value

    def post_compile(original: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs = {name: without_graphs(value) for name, value in kwargs.items()}
        return original(*map(without_graphs, args), **kwargs)

    override_when_split(output_code.CompiledFxGraph, "post_compile", post_compile)


def after_dynamo_graphs(backend: Any) -> None:
    override_when_split(backend, "check_for_skip", lambda *_: skip_replay())


# CuPy


def after_cupy(cupy: Any) -> None:
    explain_before_exit()
    cuda = cupy.cuda
    ours = split_cupy_allocator(cuda) if SPLIT else watched_cupy_allocator(cuda.get_allocator())
    cuda.set_allocator(ours)

    def install(original: Any, allocator: Any = None) -> Any:
        if isinstance(getattr(allocator, "__self__", None), cuda.MemoryPool):
            pool_whole("The program gave CuPy a memory pool, so its arrays were not guarded apart.")
        elif allocator not in (None, ours, cuda.malloc_async, cuda.malloc_managed):
            note("CuPy used the program's own allocator; only its requests to CUDA were guarded.")
        return original(allocator)

    override(cuda, "set_allocator", install)
    override(cuda, "using_allocator", install)


def split_cupy_allocator(cuda: Any) -> Any:
    """Stream-ordered allocation, plus what programs rely on CuPy's pool for."""
    import gc

    out_of_memory = 2  # cudaErrorMemoryAllocation

    def request(size: int) -> Any:
        try:
            return cuda.malloc_async(size)
        except cuda.runtime.CUDARuntimeError as error:
            if error.status != out_of_memory:
                raise
            return None

    def allocate(size: int) -> Any:
        pointer = request(size)
        if pointer is None:
            gc.collect()
            pointer = request(size)
        if pointer is None:
            raise cuda.memory.OutOfMemoryError(size, -1)
        stream = cuda.get_current_stream()
        if not stream.ptr or isinstance(stream, cuda.ExternalStream):
            return pointer
        # Once the stream is gone CuPy frees on another, ahead of the work queued on the array. So
        # keep it: a tuple lets go of its last item first.
        memory = cuda.UnownedMemory(pointer.ptr, size, (stream, pointer), pointer.device_id)
        return cuda.MemoryPointer(memory, 0)

    return allocate


def watched_cupy_allocator(pool_allocate: Any) -> Any:
    used = False

    def allocate(size: int) -> Any:
        nonlocal used
        if not used:
            used = True
            pool_whole("CuPy's memory pool stayed whole, so its arrays were not guarded apart.")
        return pool_allocate(size)

    return allocate


# JAX and TensorFlow


def after_xla_client(client: Any) -> None:
    """JAX reads its settings when it first needs a device, which can be long after the import."""

    def read_settings(original: Any) -> Any:
        set_switches(JAX_SETTINGS)
        return original()

    override(client, "generate_pjrt_gpu_plugin_options", read_settings)


def after_xla_bridge(bridge: Any) -> None:
    import os

    def start_backend(original: Any, platform: str) -> Any:
        backend = original(platform)
        allocator = os.environ.get(JAX_SETTINGS[0], "default").lower()
        if platform == "cuda" and allocator != "cuda_async":
            pool_whole(f"JAX used its {allocator} allocator, so its arrays were not guarded apart.")
        return backend

    explain_before_exit()
    override(bridge, "_init_backend", start_backend)


def after_tensorflow(_: Any) -> None:
    import os

    if os.environ.get("TF_GPU_ALLOCATOR") not in ("cuda_malloc", "cuda_malloc_async"):
        note("TensorFlow kept its memory pool; any tensors in it were not guarded apart.")


# pytest


def after_pytest(_: Any) -> None:
    import ctypes
    import types

    source = library().gpuguard_v1_pytest_plugin
    source.restype = ctypes.c_char_p
    plugin: Any = sys.modules.setdefault("gpuguard_pytest", types.ModuleType("gpuguard_pytest"))
    exec(compile(source(), "<gpuguard>", "exec"), vars(plugin))

    def get_config(original: Any, *args: Any, **kwargs: Any) -> Any:
        config = original(*args, **kwargs)
        plugin.attach(config)
        return config

    override(sys.modules["_pytest.config"], "get_config", get_config)


# The import hook

BEFORE: "dict[str, Any]" = {}
AFTER: "dict[str, Any]" = {
    "torch": after_torch,
    "cupy": after_cupy,
    "jax._src.xla_bridge": after_xla_bridge,
    "tensorflow": after_tensorflow,
    "pytest": after_pytest,
}
if SPLIT:
    BEFORE["torch"] = before_torch
    BEFORE["tensorflow"] = lambda: set_switches(("TF_GPU_ALLOCATOR",))
    AFTER["torch._inductor.output_code"] = after_inductor
    AFTER["torch._dynamo.backends.cudagraphs"] = after_dynamo_graphs
    AFTER["jaxlib.xla_client"] = after_xla_client


def adapt(name: str, step: Any, *args: Any) -> None:
    """A framework that we do not understand must still import, and the summary must say so."""
    if step is None:
        return
    try:
        step(*args)
    except Exception as error:
        import contextlib

        with contextlib.suppress(Exception):  # there may be no ctypes
            loss = (
                "tests may not outlive a fault" if name == "pytest" else "arrays may not be guarded"
            )
            note(f"gpuguard could not adapt {name}, whose {loss}: {error!r}")


class AdaptingLoader:
    """Passes for a module's real loader until the module runs, and then steps out of the way."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec
        self._loader = spec.loader

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._loader.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        name = self._spec.name
        if self._spec.loader is self:
            self._spec.loader = self._loader
        if getattr(module, "__loader__", None) is self:
            module.__loader__ = self._loader
        adapt(name, BEFORE.get(name))
        self._loader.exec_module(module)
        adapt(name, AFTER.pop(name, None), module)


class FrameworkFinder:
    """Finds nothing itself: it asks the finders after it, and wraps the loader that they give."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in AFTER:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = AdaptingLoader(spec)
                return spec
        return None


sys.meta_path.insert(0, FrameworkFinder())
