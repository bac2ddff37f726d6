"""What a fit leaves behind: one immutable value, and the parts that it can hold."""
