// The .npy parser.
#include <pleach/io/npy.hpp>

#include "fuzz/support.hpp"

namespace {

template <class S>
void parse(pleach::detail::Input& input) {
  const pleach::detail::ArrayHeader header = pleach::detail::read_npy_header(input);
  insist(pleach::detail::read_array<S>(input, header).size() == header.size());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try_parser(data, size, parse<float>);
  try_parser(data, size, parse<std::int32_t>);
  return 0;
}
