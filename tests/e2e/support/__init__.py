import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]

# The tests build their networks from the parts of `airlock verify`.
sys.path.append(str(CHECKOUT))
