/* The whole of the stand-in for the system's libibverbs at link time: see CMakeLists.txt. */
typedef int nothing_to_export;
