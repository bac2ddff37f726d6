"""Each kind of column turns a node's rows into integer keys, which the one search cuts."""
