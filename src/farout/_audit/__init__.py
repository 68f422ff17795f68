"""The audit: what each rule flags, what to make of it, and the ways to show it."""
