"""Carries out a Dockerfile's steps in plain folders: dockerfile.py DOCKERFILE CONTEXT ROOT...

Each ROOT stands for the base image of one stage. It prints the command that starts the last as a container.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path


def main(dockerfile: str, context: str, *roots: str) -> None:
    enter = str(Path(__file__).with_name("enter.sh"))
    stages: dict[str, str] = {}
    for line in Path(dockerfile).read_text().replace("\\\n", "").splitlines():
        step, _, rest = line.partition(" ")
        if step == "FROM":
            root = stages[rest.split()[-1]] = roots[len(stages)]
            folder, user = "/", "0:0"
            variables: dict[str, list[str]] = {"ARG": [], "ENV": []}
        elif step in ("ARG", "ENV"):
            variables[step] += shlex.split(rest)
        elif step == "WORKDIR":
            folder = rest
            Path(root + folder).mkdir(parents=True, exist_ok=True)
        elif step == "COPY":
            *option, source, target = rest.split()
            origin = stages[option[0].removeprefix("--from=")] if option else context
            subprocess.run(["cp", "-a", f"{origin}/{source}/.", f"{root}{Path(folder, target)}"], check=True)
        elif step == "RUN":
            command = [*variables["ARG"], *variables["ENV"], "sh", "-c", f"cd {folder} && {rest}"]
            subprocess.run([enter, root, *command], check=True, stdout=sys.stderr)
        elif step == "USER":
            user = rest
        elif step == "ENTRYPOINT":
            entrypoint = json.loads(rest)
        elif step not in ("", "#", "EXPOSE"):
            sys.exit(f"cannot carry out: {line}")
    # A container has a network of its own. This one has the machine's, and so must stay on loopback.
    print(*variables["ENV"], "WARREN_HTTP=127.0.0.1:0", "chroot", f"--userspec={user}", "/", *entrypoint)


if __name__ == "__main__":
    main(*sys.argv[1:])
