// pleach::compiled: the float and double cores of packed points and of transport.
#define PLEACH_EXTERN
#include <pleach/ot.hpp>

bool pleach::detail::build_pleach_compiled_with_the_same_march_and_sanitizers(Allocation /*how*/) {
  return true;
}
