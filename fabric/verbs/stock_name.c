/* The whole of the libraries that stand for a name at link time: see CMakeLists.txt. */
typedef int nothing_to_export;
