import sys

from dragon_onnx.cli import main

sys.exit(main())
