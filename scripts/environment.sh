# Sourced by the scripts beside it. Makes a virtual environment with this checkout installed, and puts it on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
if [[ ! -w $root || ( -e $venv && ! -w $venv ) ]]; then
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/jobyard/venv-$(cksum <<<"$root" | cut -d' ' -f1)
fi

find_python() {
    local python
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "jobyard needs Python 3.11 or later; install it, or name it in PYTHON" >&2
    return 1
}

# install [EXTRA]: does nothing if that is installed and pyproject.toml has not changed.
install() {
    local stamp=$venv/.installed-${1:-base} python
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -m venv --clear "$venv"
    fi
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing jobyard into $venv" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root${1:+[$1]}"
        cp "$root/pyproject.toml" "$stamp"
    fi
    # An editable install is not compiled, and under PYTHONDONTWRITEBYTECODE every command would do that anew.
    "$venv/bin/python" -m compileall -q "$root/src" >/dev/null 2>&1 || true
    export PATH=$venv/bin:$PATH
}
