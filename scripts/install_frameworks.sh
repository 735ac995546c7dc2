#!/usr/bin/env bash
# Install the real frameworks for the integration tests, each in an environment of its own.
#   scripts/install_frameworks.sh DIR
# Makes DIR/caffe and DIR/caffe-python (Caffe 1.0), and DIR/dragon-python: Python 3.10 with
# Dragon 0.3.0, this project, and the lowest versions of its dependencies.
# Also DIR/newest-python, the newest supported Python, and DIR/windows-python, Windows' own under Wine.
# Needs root (for Wine), micromamba and Linux on x86-64.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
root=$(cd "$1" && pwd)

create() { micromamba create --yes --quiet --prefix "$root/$1" --channel conda-forge "${@:2}"; }
launcher() { # NAME COMMAND...
  { echo '#!/usr/bin/env bash'; echo "exec $(printf '%q ' "${@:2}")\"\$@\""; } >"$root/$1"
  chmod +x "$root/$1"
}

if [ ! -x "$root/caffe-python" ]; then
  create caffe-env caffe=1.0=py36h3167481_210
  # Caffe was built against OpenCV 4.2, which cannot be installed beside it.
  create opencv-env libopencv=4.2.0=py37_6
  libraries="LD_LIBRARY_PATH=$root/caffe-env/lib:$root/opencv-env/lib"
  launcher caffe env "$libraries" "$root/caffe-env/bin/caffe"
  launcher caffe-python env "$libraries" GLOG_minloglevel=2 "$root/caffe-env/bin/python"
fi

python=$root/dragon-env/bin/python
[ -x "$python" ] || create dragon-env python=3.10 pip
"$python" -m pip install --quiet --editable "$project[test]" packaging \
  numpy==1.23.5 protobuf==3.20.3 onnx==1.17.0
# Dragon pins a protobuf that is too old for onnx, but works with this one.
"$python" -m pip install --quiet --no-deps seeta-dragon==0.3.0
launcher dragon-python "$python"

python=$root/newest-env/bin/python
[ -x "$python" ] || create newest-env python=3.14 pip
"$python" -m pip install --quiet --editable "$project[test]"
launcher newest-python "$python"

wine=/usr/lib/wine/wine64
windows=$root/windows-env
if [ ! -x "$wine" ]; then
  apt-get update -qq
  apt-get install -qq --yes --no-install-recommends wine wine64
fi
if [ ! -f "$windows/python.exe" ]; then
  create windows-env --platform win-64 python=3.12
  rm -rf "$windows/lib"            # Wine would take it for `Lib`
  rm "$windows/DLLs/_wmi.pyd"      # `platform` would hang in it under Wine 8
fi
# With NumPy 1, whose default integer has 32 bits on Windows.
"$python" - "$project/pyproject.toml" >"$root/windows.txt" <<'PYTHON'
import sys, tomllib

project = tomllib.load(open(sys.argv[1], "rb"))["project"]
extras = project["optional-dependencies"]
own, *tools = extras["test"]
named = [x for extra in own.partition("[")[2].rstrip("]").split(",") for x in extras[extra]]
print(*project["dependencies"], *named, *tools, "numpy<2", "colorama", sep="\n")
PYTHON
# pip applies its own Python's markers, and in 3.14 those would ask for NumPy 2.
"$root/dragon-python" -m pip install --quiet --upgrade --no-warn-conflicts \
  --requirement "$root/windows.txt" --only-binary :all: \
  --platform win_amd64 --python-version 3.12 --target "$windows/Lib/site-packages"
# Wine's console needs pipes on both sides. Its own C runtime lacks functions that NumPy calls.
launcher windows-python env "WINEPREFIX=$root/wine" "WINEPATH=Z:$windows/Library/bin" \
  WINEDEBUG=-all OPENBLAS_NUM_THREADS=1 "PYTHONPATH=Z:$project" \
  'WINEDLLOVERRIDES=ucrtbase=n,b;mscoree=d;mshtml=d;winedbg.exe=d;winemenubuilder.exe=d' \
  bash -o pipefail -c ': | "$@" 2>&1 | cat' wine "$wine" "$windows/python.exe"
