"""Reads the card's memory through NVML, and shares it out among processes that take turns."""

import contextlib
import ctypes
import threading
import time

SAMPLE_SECONDS = 0.023  # out of step with any job
SETTLE_ATTEMPTS = 40


class Device:
    """The GPU as NVML sees it, which is beyond gpuguard's reach."""

    def __init__(self, index):
        self.nvml, self.handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        self.call("nvmlInit_v2")
        self.call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(self.handle))
        self.name = self.text("nvmlDeviceGetName", self.handle)
        self.uuid = self.text("nvmlDeviceGetUUID", self.handle)
        self.driver = self.text("nvmlSystemGetDriverVersion")
        self.total = self.total_free_used()[0]

    def call(self, function, *arguments):
        if status := getattr(self.nvml, function)(*arguments):
            raise OSError(f"{function} failed with error {status}")

    def text(self, function, *arguments):
        text = ctypes.create_string_buffer(96)
        self.call(function, *arguments, text, len(text))
        return text.value.decode()

    def total_free_used(self):
        sizes = (ctypes.c_ulonglong * 3)()
        self.call("nvmlDeviceGetMemoryInfo", self.handle, sizes)
        return sizes

    def used(self):
        return self.total_free_used()[2]


def settle(device, seconds):
    """Waits until the memory in use stays the same for that long."""
    for _ in range(SETTLE_ATTEMPTS):
        before = device.used()
        time.sleep(seconds)
        if device.used() == before:
            return


class Account:
    """One process's device memory. Every other process must be stopped during its turns.

    NVML's list of processes is no use in a container, whose process ids it does not know. So each
    change in the whole card's figure is put down to the process whose turn it is.
    """

    def __init__(self, device):
        self.device = device
        self.level = self.highest = 0  # both count from what it held before its first turn

    @contextlib.contextmanager
    def turn(self):
        samples, stop = [self.device.used()], threading.Event()

        def sample():
            while not stop.wait(SAMPLE_SECONDS):
                samples.append(self.device.used())

        thread = threading.Thread(target=sample)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            samples.append(self.device.used())
            self.highest = max(self.highest, self.level + max(samples) - samples[0])
            self.level += samples[-1] - samples[0]

    def peak(self):
        """Valid after the turn in which the process exits, since it then holds nothing."""
        return self.highest - self.level
