"""Stock nginx with the module, on a configuration that a test writes by hand."""

import glob
import os
import signal
import subprocess

from harness.client import Connection, parse_metrics, request
from harness.nginx_log import assert_no_alerts
from harness.system import MODULE, NGINX, Process, children_of, free_port, is_listening, wait_until

# A busy test machine can keep Redis from answering within the default 100 ms.
PATIENT = "timeout=500ms"

CONFIG = """
{main}
load_module {module};
{user}
daemon off;
worker_processes {workers};
worker_rlimit_nofile 8192;
pid nginx.pid;
error_log stderr {log_level};
events {{ worker_connections 4000; }}
http {{
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    keepalive_requests 1000000000;
    log_format verdicts '$status $headgate_verdict $headgate_source $headgate_plan';
    access_log {access_log};
    {http}
    server {{
        listen 127.0.0.1:{port} backlog=4000 {listen};
        root .;
        location = /metrics {{ headgate_limit off; headgate_auth off; headgate_metrics; }}
        {server}
    }}
}}
"""


def wrong_clock(setting):
    """The environment for a process whose clock follows libfaketime's FAKETIME."""
    [library] = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    return {"LD_PRELOAD": library, "FAKETIME": setting, "TZ": "UTC"}


def write_config(folder, port, http="", server="", workers=1, main="", listen="",
                 access_log="access.log verdicts", log_level="info"):
    (folder / "nginx.conf").write_text(CONFIG.format(
        main=main, module=MODULE, user="user root;" if os.geteuid() == 0 else "", workers=workers,
        http=http, port=port, server=server, listen=listen, access_log=access_log,
        log_level=log_level))
    return [NGINX, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]


def check_config(folder, http, server=""):
    """The result of `nginx -t`."""
    command = write_config(folder, free_port(), http, server)
    return subprocess.run([*command, "-t"], capture_output=True, text=True)


class Node:
    def __init__(self, folder, http, server, env=None, **options):
        self.folder = folder
        self.port = free_port()
        self.expected_alerts = []
        self.env = env
        self.settings = {"http": http, "server": server, "workers": 1, **options}
        self.start()

    def start(self):
        command = write_config(self.folder, self.port, **self.settings)
        self.process = Process(command, self.folder / "error.log", self.env)
        self.process.wait_for(
            lambda: is_listening(self.port) and len(self.workers()) >= self.settings["workers"],
            "nginx listens")

    def workers(self):
        return children_of(self.process.pid)

    def begin_reload(self, **changes):
        self.settings.update(changes)
        write_config(self.folder, self.port, **self.settings)
        old = set(self.workers())
        self.process.signal(signal.SIGHUP)
        return old

    def reload(self, **changes):
        """Returns once only new workers are left."""
        old = self.begin_reload(**changes)
        wait_until(lambda: not old & set(self.workers()), "the old workers exit")

    def kill_worker(self, pid):
        self.expected_alerts += [f"process {pid} exited on signal 9", f"was locked by {pid}"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in self.workers()
                   and len(self.workers()) >= self.settings["workers"], "a new worker")

    def stop(self, number=signal.SIGQUIT):
        self.process.stop(number)

    def close(self):
        self.stop()
        assert_no_alerts(self.log(), self.expected_alerts)

    def log(self):
        return self.process.output()

    def verdicts(self, count):
        """The access log's lines, once it has that many."""
        def lines():
            found = (self.folder / "access.log").read_text().splitlines()
            return found if len(found) >= count else None

        return wait_until(lines, "the access log")

    def get(self, path="/", headers=None, **where):
        return request(self.port, "GET", path, headers, **where)

    def statuses(self, count, path="/", headers=None, **where):
        return [self.get(path, headers, **where).status for _ in range(count)]

    def connect(self, **where):
        return Connection(self.port, **where)

    def metrics(self):
        return parse_metrics(self.get("/metrics").text)
