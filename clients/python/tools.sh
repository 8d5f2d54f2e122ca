# shellcheck shell=bash
# The pinned environment of `check` and `scenario-driver`. Needs scripts/lib/common.sh.

readonly PYTHON_CLIENT_TOOLS=(
    anyio==4.17.0 httpx==0.29.0 pydantic==2.12.5 typing-extensions==4.16.0
    mypy==2.5.0 ruff==0.17.8 pytest==9.2.0 pytest-xdist==3.8.0 opentelemetry-sdk==1.46.2
    email-validator==2.3.0
)

python_client_venv() {
    echo "$(cache_dir)/python-client-$(cksum <<<"${PYTHON_CLIENT_TOOLS[*]}" | cut -d ' ' -f 1)"
}

# Makes the library in DIRECTORY importable. Bytecode is kept outside the checkout, since
# compiling httpx and pydantic anew would cost each process a second.
use_python_client() {
    PYTHONPYCACHEPREFIX=$(python_client_venv)/bytecode
    export PYTHONPATH=$1/src PYTHONPYCACHEPREFIX
    unset PYTHONDONTWRITEBYTECODE
}
