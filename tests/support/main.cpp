// Catch2 2's implementation and main(), compiled once. Catch2 3 ships them as a library.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
