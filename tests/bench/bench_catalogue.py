"""The benchmark's jobs and configurations. README.md, here, describes each."""

from dataclasses import dataclass

FEW, MANY = 10_000, 100_000
LOOPS = {
    "launch": "Launch",
    "allocate": "Allocation",
    "allocate-async": "Stream-ordered allocation",
}
KERNELS = {
    "attention": "FlashAttention",
    "gather": "Gather",
    "reduction": "Reduction",
    "stencil": "Triton stencil",
}
TRAINING = ("transformer", "resnet")  # the jobs whose start and budget are timed
BUDGET, NO_COPIES = "fast-budget", "fast-no-copies"


@dataclass(frozen=True)
class Config:
    title: str
    family: str  # a family is compared within itself, so it takes turns together
    options: str = ""  # gpuguard's, if it runs under gpuguard
    baseline: bool = False  # runs the gpuguard of --baseline-build
    torch_only: bool = False


FAST, SYNC = "--mode=fast --watch=shim", "--mode=sync --watch=shim"
CONFIGS = {
    "plain": Config("plain", "fast"),
    "blocking": Config("CUDA_LAUNCH_BLOCKING=1", "sync"),
    "fast": Config("fast", "fast", FAST),
    NO_COPIES: Config("fast, --rewrite=off", "fast", FAST + " --rewrite=off"),
    BUDGET: Config("fast, --thorough-budget=2", "fast", FAST + " --thorough-budget=2"),
    "fast-baseline": Config("fast, baseline build", "fast", FAST, baseline=True),
    "fast-no-dump": Config("fast, no core dump", "fast", FAST + " --gpu-dump=off"),
    "fast-no-explain": Config("fast, no explaining", "fast", FAST + " --explain=no"),
    "fast-views": Config("fast, views", "fast", FAST + " --checks=views", torch_only=True),
    "checks": Config(
        "fast, init and streams", "fast", FAST + " --checks=init,streams", torch_only=True
    ),
    "fast-nan": Config("fast, nan", "fast", FAST + " --checks=nan", torch_only=True),
    "fast-cupti": Config("fast, CUPTI", "fast", "--mode=fast --watch=cupti"),
    "sync": Config("sync", "sync", SYNC),
    "sync-baseline": Config("sync, baseline build", "sync", SYNC, baseline=True),
    "sync-cupti": Config("sync, CUPTI", "sync", "--mode=sync --watch=cupti"),
    "thorough-kernel": Config(
        "thorough, one kernel",
        "thorough",
        "--thorough --kernel=*nll_loss_forward*",
        torch_only=True,
    ),
    "thorough": Config("thorough", "thorough", "--thorough"),
    "races": Config("races", "thorough", "--checks=races", torch_only=True),
    "all": Config("all checks", "thorough", "--checks=all", torch_only=True),
    "all-baseline": Config("all checks, baseline build", "thorough", "--checks=all", True, True),
    "sanitizer": Config("compute-sanitizer", "sanitizer"),
    "initcheck": Config("compute-sanitizer initcheck", "sanitizer", torch_only=True),
}


@dataclass(frozen=True)
class Job:
    title: str
    gib: float = 5  # device memory to allow for each of its processes
    warm_up: int = 12  # steps
    # For a job whose steps differ: about how many seconds a plain one takes. That fixes the number
    # of steps in a turn, so that every configuration takes the same ones.
    pace: float | None = None
    statistic: str = "median"
    in_c: bool = False
    # Its --thorough steps take a second or so. Other modes that waited for those turns would lose
    # their cached blocks, as an idle job does.
    slow_when_thorough: bool = False
    cases: tuple[str, ...] = ()  # what one process measures, if more than one thing
    configs: tuple[str, ...] = tuple(CONFIGS)  # those that make sense for it


# The small jobs come first, because many of their processes fit on the card and can start at once.
JOBS = {
    "generate": Job("GPT-2 generate", warm_up=8, pace=0.08, statistic="mean"),
    "mlp": Job("Small MLP"),
    "decode": Job("Decoding", warm_up=32, pace=0.007),
    "graph": Job("Graph replay", warm_up=40),
    "compiled": Job("reduce-overhead", warm_up=40),
    "serve": Job("Serving", gib=7, warm_up=200, pace=0.001, statistic="mean"),
    "matmul": Job("Triton matmul", warm_up=1000),
    "kernels": Job("Single kernels", warm_up=200, cases=tuple(KERNELS)),
    "threads": Job("16 threads", pace=0.015, statistic="mean", in_c=True),
    "loops": Job(
        "Loops", in_c=True, cases=tuple(f"{loop}:{live}" for live in (FEW, MANY) for loop in LOOPS)
    ),
    "resnet": Job("ResNet-50", gib=13, warm_up=8, slow_when_thorough=True),
    "transformer": Job("Transformer", gib=18, warm_up=8, slow_when_thorough=True),
    "varied": Job(
        "Varied lengths", gib=26, warm_up=16, pace=0.035, statistic="mean", slow_when_thorough=True
    ),
    "fill": Job(
        "Fill",
        gib=float("inf"),
        configs=("plain", "fast", "fast-baseline", "sync", "sync-baseline"),
    ),
    "startup": Job("Start-up", in_c=True),
    "soak": Job("Soak", in_c=True, configs=("fast",)),
}


def applies(config, job):
    if config == BUDGET:
        return job in TRAINING
    return config in JOBS[job].configs and not (JOBS[job].in_c and CONFIGS[config].torch_only)
