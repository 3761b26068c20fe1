#!/bin/sh
# Print the command of a Python that the locked packages have wheels for, or say which to install.

# These are the versions that requires-python allows in pyproject.toml, the newest first.
versions="3.13 3.12 3.11"
wanted="Python 3.11, 3.12 or 3.13"

fail() {
  echo "stepsmith: $*" >&2
  exit 1
}

system=$(uname -s)
if [ "$system" = Darwin ]; then
  [ "$(uname -m)" = arm64 ] ||
    fail "TensorFlow has no wheels for Intel Macs; use Linux, or Apple silicon without Rosetta"
  wanted="an arm64 build of $wanted"
fi

fits() {
  found=$("$1" -c 'import platform, sys; print(*sys.version_info[:2], platform.machine())' 2>/dev/null)
  for each in $versions; do
    case "$system $found" in
      "Darwin "*" x86_64") ;;
      "$system ${each%.*} ${each#*.} "*) return 0 ;;
    esac
  done
  return 1
}

# A virtual environment keeps the Python that made it.
if [ -e .venv/bin/python ]; then
  fits .venv/bin/python || fail ".venv was not made with $wanted; delete it, and run make again"
  echo .venv/bin/python
elif [ -n "$PYTHON" ]; then
  fits "$PYTHON" || fail "PYTHON=$PYTHON is not $wanted"
  echo "$PYTHON"
else
  for version in 3 $versions; do
    if fits "python$version"; then
      echo "python$version"
      exit
    fi
  done
  fail "install $wanted, or name one with: make PYTHON=/path/to/python"
fi
