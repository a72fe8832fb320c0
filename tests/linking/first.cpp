#include <pleach/pleach.hpp>

#include "second.hpp"

int main() {
  if (draw(3) != pleach::normal(pleach::Key{0}, 3)) return 1;
  try {
    draw(-1);
  } catch (const pleach::Error&) {
    return 0;  // The other unit's exception has this unit's type.
  }
  return 1;
}
