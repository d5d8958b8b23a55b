/* The only source of the empty libraries that supply a name at link time: see CMakeLists.txt. */
typedef int nothing_to_export;
