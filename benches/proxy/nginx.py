"""Runs nginx, which is both the origin and a contender."""

from rig import Process, Rig, program

SOCKETS = 1000


def start_nginx(
    rig: Rig, name: str, core: int, http_block: str, sockets: int = SOCKETS, workers: int = 1
) -> Process:
    # Without a master the one worker is the process we started, so its CPU time is all there is.
    config = rig.write(
        f"{name}.conf",
        f"""
        daemon off;
        master_process {"on" if workers > 1 else "off"};
        worker_processes {workers};
        pid {name}.pid;
        error_log stderr;
        events {{ worker_connections {sockets}; }}
        http {{
            access_log off;
            keepalive_requests 1000000000;
            client_body_temp_path {name}-temp;
            fastcgi_temp_path {name}-temp;
            proxy_temp_path {name}-temp;
            scgi_temp_path {name}-temp;
            uwsgi_temp_path {name}-temp;
            {http_block}
        }}
        """,
    )
    command = [program("nginx"), "-e", "stderr", "-p", str(rig.folder), "-c", str(config)]
    process = rig.spawn(name, command, core)
    if workers > 1:
        # A master that is killed leaves its workers running.
        rig.cleanup.callback(process.stop)
    return process
