# The software fabric. It shares no code with src/.
