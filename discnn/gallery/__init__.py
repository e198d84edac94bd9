"""Known objects, and the answer for a new photograph: which one, how sure, and turned how."""
