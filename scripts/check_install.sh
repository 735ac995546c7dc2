#!/usr/bin/env bash
# Install the project into a clean environment outside the checkout, and convert the example there.
#   scripts/check_install.sh wheel|sdist|git
# `python` must have the `build` package. `git` installs the last commit.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

case "${1:-}" in
  wheel | sdist)
    # The wheel is built from the sdist, so it proves that too.
    python -m build --outdir dist "$project" >build.log 2>&1 || { cat build.log; exit 1; }
    if [ "$1" = wheel ]; then package=$(echo dist/*.whl); else package=$(echo dist/*.tar.gz); fi
    ;;
  git) package="git+file://$project" ;;
  *) echo "usage: $0 wheel|sdist|git" >&2; exit 2 ;;
esac

python -m venv env
env/bin/python -m pip install --quiet "$package"
ls env/lib/python*/site-packages/dragon_onnx/py.typed
cp "$project"/examples/shapes/{deploy.prototxt,shapes.caffemodel} .
env/bin/dragon-onnx --version
env/bin/dragon-onnx convert deploy.prototxt shapes.caffemodel -o shapes.onnx
