#!/usr/bin/env bash
# Install the real frameworks for the integration tests, each in an environment of its own.
#   scripts/install_frameworks.sh DIR
# Makes DIR/caffe, and a launcher DIR/NAME-python for each of these:
#   caffe, keras22, keras215, keras3, opencv4   the frameworks that the generators compare with
#   keras1, keras-py27                          Keras 1.2.2, and 2.2.4 on Python 2.7, for --against
#   ncnn, mnn                                   two toolchains, for --target
#   python2                                     Python 2.7 with NumPy
#   dragon    Dragon 0.3.0 on Python 3.10, with this project and the lowest versions that it allows
#   newest    the newest supported Python, with this project
#   windows   Windows' own Python under Wine, with this project
# It also installs Debian's Darknet, whose library a generator loads.
# Needs root (for Wine and Darknet), micromamba and Linux on x86-64.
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

framework() { # NAME "CONDA PACKAGES" "PIP PACKAGES" [VARIABLE=VALUE...]
  [ -x "$root/$1-python" ] && return
  read -ra packages <<<"$2"
  create "$1-env" pip "${packages[@]}"
  read -ra packages <<<"$3"
  [ -z "$3" ] || "$root/$1-env/bin/python" -m pip install --quiet "${packages[@]}"
  launcher "$1-python" env "${@:4}" "$root/$1-env/bin/python"
}
framework keras1 "python=3.6 numpy<1.20 scipy h5py<3 pyyaml six" \
  "keras==1.2.2 theano==0.9.0 tensorflow==0.12.1 protobuf<3.20" KERAS_BACKEND=tensorflow
framework keras-py27 "python=2.7 numpy scipy h5py<3 pyyaml six" "keras==2.2.4 theano==1.0.5" \
  KERAS_BACKEND=theano THEANO_FLAGS=cxx=,optimizer=None
framework keras22 "python=3.6 numpy<1.20 scipy h5py<3 pyyaml six grpcio" \
  "keras==2.2.4 tensorflow==1.12.0 protobuf<3.20" KERAS_BACKEND=tensorflow
framework keras215 python=3.11 tensorflow-cpu==2.15.1 TF_CPP_MIN_LOG_LEVEL=3
framework keras3 python=3.11 "keras jax==0.10.2 h5py" KERAS_BACKEND=jax
framework opencv4 python=3.11 "opencv-python-headless<5"
framework python2 "python=2.7 numpy" ""
framework mnn python=3.11 MNN==3.6.1
# pnnx asks for torch, which its program does not need.
framework ncnn python=3.11 "--no-deps pnnx==20261020 ncnn==1.0.20261020 numpy"

if [ ! -f /usr/lib/darknet/libdarknet.so ]; then
  apt-get update -qq
  apt-get install -qq --yes --no-install-recommends darknet
fi

newest=$root/newest-env/bin/python
[ -x "$newest" ] || create newest-env python=3.14 pip
"$newest" -m pip install --quiet --editable "${project}[test]"
launcher newest-python "$newest"

python=$root/dragon-env/bin/python
[ -x "$python" ] || create dragon-env python=3.10 pip
"$newest" "$project/scripts/list_requirements.py" --lowest >"$root/lowest.txt"
"$python" -m pip install --quiet --editable "${project}[test]" packaging --requirement "$root/lowest.txt"
# Dragon pins a protobuf that is too old for onnx, but works with this one.
"$python" -m pip install --quiet --no-deps seeta-dragon==0.3.0
launcher dragon-python "$python"

wine=/usr/lib/wine/wine64
windows=$root/windows-env
if [ ! -x "$wine" ]; then
  apt-get update -qq
  apt-get install -qq --yes --no-install-recommends wine wine64
fi
if [ ! -f "$windows/python.exe" ]; then
  create windows-env --platform win-64 python=3.12
  rm -rf "${windows:?}/lib"        # Wine would take it for `Lib`
  rm "$windows/DLLs/_wmi.pyd"      # `platform` would hang in it under Wine 8
fi
# With NumPy 1, whose default integer has 32 bits on Windows.
{ "$newest" "$project/scripts/list_requirements.py"; echo 'numpy<2'; echo colorama; } >"$root/windows.txt"
# pip applies its own Python's markers, and in 3.14 those would ask for NumPy 2.
"$root/dragon-python" -m pip install --quiet --upgrade --no-warn-conflicts \
  --requirement "$root/windows.txt" --only-binary :all: \
  --platform win_amd64 --python-version 3.12 --target "$windows/Lib/site-packages"
# Wine's console needs pipes on both sides. Its own C runtime lacks functions that NumPy calls.
launcher windows-python env "WINEPREFIX=$root/wine" "WINEPATH=Z:$windows/Library/bin" \
  WINEDEBUG=-all OPENBLAS_NUM_THREADS=1 "PYTHONPATH=Z:$project" \
  'WINEDLLOVERRIDES=ucrtbase=n,b;mscoree=d;mshtml=d;winedbg.exe=d;winemenubuilder.exe=d' \
  bash -o pipefail -c ': | "$@" 2>&1 | cat' wine "$wine" "$windows/python.exe"
