"""Write scikit-learn's breast cancer data (Wolberg, Street and Mangasarian) as a CSV file.

python examples/write_table.py demo-run/tumours.csv
"""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

data = load_breast_cancer(as_frame=True)
path = Path(sys.argv[1])
path.parent.mkdir(parents=True, exist_ok=True)
data.data.assign(diagnosis=data.target_names[data.target]).to_csv(path, index=False)
