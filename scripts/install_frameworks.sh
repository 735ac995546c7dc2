#!/usr/bin/env bash
# Install the real frameworks for the integration tests, each in an environment of its own.
#   scripts/install_frameworks.sh DIR
# Makes DIR/caffe and DIR/caffe-python (Caffe 1.0), and DIR/dragon-python: Python 3.10 with
# Dragon 0.3.0, this project, and the lowest versions of its dependencies.
# Needs micromamba and Linux on x86-64.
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
