"""Node.js programs that tests run."""

import shutil
import subprocess


def install_packages(source, folder):
    """Copies the program to `folder`, installs what its lock file names, and returns the folder."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"],
                   cwd=folder, check=True, timeout=300)
    return folder
