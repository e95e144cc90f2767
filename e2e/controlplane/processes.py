"""Start processes, wait on them, and leave none behind."""

import contextlib
import os
import signal
import subprocess
import time

# Only a broken run waits this long, so it can suit a small, busy machine.
TIMEOUT = 600
POLL_INTERVAL = 0.25


class ControlPlaneError(Exception):
    """The cloud under the tests did not do its part."""


class Processes:
    def __init__(self, workspace):
        self._workspace = workspace
        self._running = {}

    def start(self, name, *command, **environment):
        """Start a server, which is expected to run until it is stopped."""
        with self.log(name).open("a") as log:
            self._running[name] = self._spawn(command, environment, stdout=log, stderr=log)

    def run(self, *command, check=True, **environment):
        """Run a command to its end, and return a CompletedProcess with its text."""
        process = self._spawn(command, environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT)
        except BaseException:
            _kill(process)
            raise
        if check and process.returncode:
            raise ControlPlaneError(f"{command[0]} failed:\n{stdout}{stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def stop(self, name):
        _kill(self._running[name])
        del self._running[name]

    def stop_gently(self, name):
        """Let it end the work that it has in hand."""
        self._running[name].terminate()
        try:
            self._running[name].wait(TIMEOUT)
        finally:
            self.stop(name)

    def is_running(self, name):
        return name in self._running

    def stop_all(self):
        with _uninterrupted():
            for name in reversed(list(self._running)):
                self.stop(name)

    def log(self, name):
        return self._workspace.logs / f"{name}.log"

    def wait_for(self, what, condition):
        """Poll until the condition gives something true; give up early if a server dies."""
        deadline = time.monotonic() + TIMEOUT
        while not (result := condition()):
            for name, process in self._running.items():
                if process.poll() is not None:
                    raise ControlPlaneError(f"{name} exited during the wait for {what}")
            if time.monotonic() > deadline:
                raise ControlPlaneError(f"waited {TIMEOUT} s in vain for {what}")
            time.sleep(POLL_INTERVAL)
        return result

    def _spawn(self, command, environment, **streams):
        return subprocess.Popen(
            command,
            cwd=self._workspace.state,
            env=self._workspace.environment | {k: str(v) for k, v in environment.items()},
            stdin=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # a process group of its own, for _kill
            **streams,
        )


def _kill(process):
    # No state outlives the run, so a graceful shutdown would only be slower and less sure.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def _uninterrupted():
    """Hold back a second Ctrl-C until the clean-up is done."""
    interrupts = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, interrupts)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
