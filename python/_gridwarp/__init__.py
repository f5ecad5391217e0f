"""The parts of gridwarp that must work without torch, which takes seconds to import.

They are the `gridwarp` command, and what it runs at the start of each Python process.
"""

__version__ = "1.0.0"
