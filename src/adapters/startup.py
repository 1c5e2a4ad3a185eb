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
TORCH_SETTERS = (
    "_accelerator_setAllocatorSettings",
    "_cuda_cudaCachingAllocator_set_allocator_settings",
)
OLDEST_TORCH, NEWEST_TORCH = (2, 7), (2, 16)  # whose allocators the library can wrap
JAX_SETTINGS = ("XLA_PYTHON_CLIENT_ALLOCATOR", "XLA_PYTHON_CLIENT_PREALLOCATE")
UNCOMPILED: "list[Any]" = []  # code of ours that Dynamo would meet under a compiled function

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


def after_torch(torch: Any) -> None:
    explain_before_exit()
    lend_backward_stack(torch.autograd)
    watch_views("watch_operators", torch)
    version = tuple(map(int, torch.__version__.split(".")[:2]))
    split = SPLIT and OLDEST_TORCH <= version <= NEWEST_TORCH and library().gpuguard_v1_wrap_torch()
    if split:
        keep_segments_plain(torch)
        keep_segments_from_nccl()
        AFTER["torch.distributed._symmetric_memory"] = after_symmetric_memory
        override(torch._C, "_cuda_memorySnapshot", take_snapshot)

    def start(original: Any) -> Any:
        if torch.cuda.get_allocator_backend() == "pluggable":
            note(
                "PyTorch used the program's own allocator; only its requests to CUDA were guarded."
            )
        elif split:
            prepare_torch_settings(torch)
        return original()

    override(torch._C, "_cuda_init", start)


def without_expandable_segments(settings: str) -> str:
    import re

    return re.sub(r"(expandable_segments\s*:\s*)True", r"\1False", settings)


def keep_segments_plain(torch: Any) -> None:
    """PyTorch would map an expandable segment itself, and its tensors would get canaries only."""

    def apply(original: Any, settings: str) -> Any:
        return original(without_expandable_segments(settings))

    for name in TORCH_SETTERS:
        override(torch._C, name, apply)


def prepare_torch_settings(torch: Any) -> None:
    import os

    settings = next((os.environ[name] for name in TORCH_SETTINGS if name in os.environ), "")
    if settings != without_expandable_segments(settings):
        setter = next(getattr(torch._C, name) for name in TORCH_SETTERS if hasattr(torch._C, name))
        setter(settings)
    keep_segments_from_nccl()


def keep_segments_from_nccl() -> None:
    """It would register those of the default pool, which have no memory. That only saves a copy."""
    import os

    for prefix in ("TORCH_", ""):
        os.environ.pop(prefix + "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", None)


def take_snapshot(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Gives each live block the address of its tensor, in place of the allocator's placeholder."""
    import ctypes

    snapshot = original(*args, **kwargs)
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    addresses = (ctypes.c_uint64 * len(blocks))(*(block["address"] for block in blocks))
    library().gpuguard_v1_find_tensors(addresses, ctypes.c_size_t(len(blocks)))
    for number, block in enumerate(blocks):
        block["address"] = addresses[number]
    return snapshot


def after_symmetric_memory(symmetric: Any) -> None:
    """Its `empty` maps each tensor itself, with the signal pad right behind."""
    import ctypes

    torch, red_zone = sys.modules["torch"], 256

    def empty(original: Any, *size: Any, dtype: Any = None, device: Any = None) -> Any:
        device = torch.device(torch.get_default_device() if device is None else device)
        backend = getattr(symmetric, "get_backend", lambda _: "CUDA")
        if torch.compiler.is_compiling() or device.type != "cuda" or backend(device) != "CUDA":
            return original(*size, dtype=dtype, device=device)
        like = torch.empty(*size, dtype=dtype, device="meta")
        memory = original(like.nbytes + red_zone, dtype=torch.uint8, device=device)
        sizes = map(ctypes.c_uint64, (memory.data_ptr(), like.nbytes, red_zone))
        stream = ctypes.c_void_p(torch.cuda.current_stream(memory.device).cuda_stream)
        library().gpuguard_v1_add_tensor(*sizes, memory.device.index, stream)
        tensor = torch.empty(0, dtype=like.dtype, device=memory.device)
        return tensor.set_(memory.untyped_storage(), 0, like.shape, like.stride())

    override(symmetric, "empty", empty)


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
    UNCOMPILED.append(run_backward.__code__)


def watch_views(how: str, module: Any) -> None:
    if library().gpuguard_v1_checks_views():
        views = __import__("gpuguard_views")
        getattr(views, how)(module)
        UNCOMPILED.extend(views.CODE)


def after_dynamo(dynamo: Any) -> None:
    for code in UNCOMPILED:
        dynamo.skip_code(code)


# CuPy


def after_cupy(cupy: Any) -> None:
    explain_before_exit()
    cuda = cupy.cuda
    ours = split_cupy_allocator(cupy) if SPLIT else watched_cupy_allocator(cuda.get_allocator())
    cuda.set_allocator(ours)

    def install(original: Any, allocator: Any = None) -> Any:
        if isinstance(getattr(allocator, "__self__", None), cuda.MemoryPool):
            pool_whole("The program gave CuPy a memory pool, so its arrays were not guarded apart.")
        elif allocator not in (None, ours, cuda.malloc_async, cuda.malloc_managed):
            note("CuPy used the program's own allocator; only its requests to CUDA were guarded.")
        return original(allocator)

    override(cuda, "set_allocator", install)
    override(cuda, "using_allocator", install)


def split_cupy_allocator(cupy: Any) -> Any:
    """Stream-ordered allocation, plus what programs rely on CuPy's pool for."""
    import ctypes
    import gc

    cuda, pool = cupy.cuda, cupy.get_default_memory_pool()
    limits: dict[int, int] = {}
    out_of_memory = 2  # cudaErrorMemoryAllocation

    def request(size: int) -> Any:
        try:
            return cuda.malloc_async(size)
        except cuda.runtime.CUDARuntimeError as error:
            if error.status != out_of_memory:
                raise
            return None

    def allocate(size: int) -> Any:
        device, limit = cuda.get_device_id(), pool.get_limit()
        if limits.get(device, 0) != limit:
            limits[device] = limit
            library().gpuguard_v1_limit_current_pool(device, ctypes.c_uint64(limit))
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


def limit_jax_memory(backend: Any) -> None:
    """The allocator that we switch JAX to does not keep to the program's share of the card."""
    import ctypes
    import os

    share = os.getenv("XLA_CLIENT_MEM_FRACTION") or os.getenv("XLA_PYTHON_CLIENT_MEM_FRACTION")
    if share:
        for device in backend.local_devices():
            ordinal = device.local_hardware_id
            library().gpuguard_v1_limit_named_pools(ordinal, ctypes.c_double(float(share)))


def after_xla_bridge(bridge: Any) -> None:
    import os

    def start_backend(original: Any, platform: str) -> Any:
        backend = original(platform)
        allocator = os.environ.get(JAX_SETTINGS[0], "default").lower()
        if platform == "cuda" and allocator != "cuda_async":
            pool_whole(f"JAX used its {allocator} allocator, so its arrays were not guarded apart.")
        elif platform == "cuda" and os.environ[JAX_SETTINGS[0]] == "CUDA_ASYNC":  # our spelling
            adapt("jax", limit_jax_memory, backend)
        return backend

    explain_before_exit()
    override(bridge, "_init_backend", start_backend)


def after_tensorflow(_: Any) -> None:
    import os

    if os.environ.get("TF_GPU_ALLOCATOR") not in ("cuda_malloc", "cuda_malloc_async"):
        note("TensorFlow kept its memory pool; any tensors in it were not guarded apart.")


# pytest


def after_pytest_config(module: Any) -> None:
    """Every run begins here. The `pytest` command need not import the package of that name."""

    def attach(config: Any) -> None:
        __import__("gpuguard_pytest").attach(config)

    def get_config(original: Any, *args: Any, **kwargs: Any) -> Any:
        config = original(*args, **kwargs)
        adapt("pytest", attach, config)
        return config

    override(module, "get_config", get_config)


# The import hook

BEFORE: "dict[str, Any]" = {}
AFTER: "dict[str, Any]" = {
    "torch": after_torch,
    "torch._dynamo.eval_frame": after_dynamo,
    "triton.runtime.jit": lambda jit: watch_views("watch_triton", jit),
    "cupy": after_cupy,
    "jax._src.xla_bridge": after_xla_bridge,
    "tensorflow": after_tensorflow,
    "_pytest.config": after_pytest_config,
}
if SPLIT:
    BEFORE["tensorflow"] = lambda: set_switches(("TF_GPU_ALLOCATOR",))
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
                "tests may not outlive a fault" if "pytest" in name else "arrays may not be guarded"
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


class OwnLoader:
    """Loads the modules whose text the library holds, so they go with it and need no install."""

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        import ctypes

        source = library().gpuguard_v1_python_module
        source.restype = ctypes.c_char_p
        text = source(module.__name__.encode())
        if not text:
            raise ModuleNotFoundError(f"No module named {module.__name__!r}", name=module.__name__)
        exec(compile(text, "<gpuguard>", "exec"), vars(module))


class FrameworkFinder:
    """For a framework, it asks the finders after it, and wraps the loader that they give."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] in ("gpuguard", "gpuguard_pytest", "gpuguard_views"):
            from importlib.machinery import ModuleSpec

            loader: Any = OwnLoader()
            return ModuleSpec(name, loader, is_package=name == "gpuguard_pytest")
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
