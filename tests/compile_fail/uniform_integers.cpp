// error: pleach: uniform and normal draw real numbers
#include <pleach/core/random.hpp>

int main() { return pleach::uniform<int>(pleach::Key{0}, 1)(0); }
