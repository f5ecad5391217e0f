"""Runs sm_80 and sm_90 machine code (SASS) on the CPU, to count what a GPU would issue.

listing.py reads the code, state.py holds registers and memory, instructions.py says what each
instruction does, and machine.py decides which threads run next. NVIDIA does not document these
instructions, so whoever counts must also check the results.
"""
