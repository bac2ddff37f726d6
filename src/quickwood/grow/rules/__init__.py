"""Split rules: a node's labels, the score of a cut, and what a leaf holds."""
