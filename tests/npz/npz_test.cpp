#include <pleach/io/matrix.hpp>
#include <pleach/io/npz.hpp>

#include "io/support.hpp"

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace {

using Names = std::vector<std::string>;
using Shape = std::vector<pl::Index>;

// Fields of a member's record in the directory, as offsets from its signature.
constexpr std::size_t flags_field = 8;
constexpr std::size_t method_field = 10;
constexpr std::size_t crc_field = 16;
constexpr std::size_t size_field = 24;

std::string with_field(std::string archive, std::size_t field, std::uint64_t value,
                       std::size_t bytes = 4) {
  return archive.replace(archive.find("PK\1\2") + field, bytes,
                         pl::detail::little_endian_bytes(value, bytes));
}

/// An archive of x.npy, whose header claims `count` bytes, with `body` after it.
std::string archive_of(pl::Index count, const std::string& body, bool deflate) {
  const Scratch folder;
  pl::detail::Output output("test", folder / "x.npz");
  const std::string head = pl::detail::npy_header(
      output.origin(), {.dtype = pl::detail::dtype_of<std::uint8_t>(), .shape = {count}});
  pl::detail::ZipWriter zip(output, deflate);
  zip.add("x.npy", head, body, output.origin());
  zip.finish();
  output.commit();
  return bytes_in(folder / "x.npz");
}

}  // namespace

TEST_CASE("read_npz reads what NumPy writes") {
  const fs::path path =
      fixture(GENERATE("stored.npz", "deflated.npz", "zip64.npz", "streamed.npz"));
  CHECK(pl::list_npz(path) == Names{"x", "cube", "gr\xC3\xBCn/y", "words", "objects", "arr_0"});
  CHECK(same(pl::read_npz(path, "x"), one_to_six()));
  CHECK(same(pl::read_npz(path, "cube"), pl::read_npy(fixture("cube-fortran.npy"))));
  CHECK(pl::read_npz_shape(path, "cube") == Shape{2, 3, 4});
  CHECK(pl::read_npz<int>(path, "gr\xC3\xBCn/y") == Eigen::Vector3i(7, 8, 9));
  CHECK(pl::read_npz(path, "arr_0")(0, 0) == 2.5);

  CHECK_THROWS_WITH(pl::read_npz<int>(path, "arr_0"),
                    says("read_npz: " + path.string() + ": array \"arr_0\": it holds 2.5"));
  CHECK_THROWS_WITH(pl::read_npz(path, "words"), says("array \"words\": its dtype"));
  CHECK_THROWS_WITH(pl::read_npz(path, "objects"), says("pickled objects"));
  CHECK_THROWS_WITH(pl::read_npz(path, "y"), says("no array \"y\"; it has \"x\", \"cube\""));
  CHECK_THROWS_WITH(pl::read_matrix(path), says("read_npz"));
}

TEST_CASE("write_npz keeps each matrix's type, shape and values") {
  const Scratch folder;
  const bool compress = GENERATE(false, true);
  const fs::path path = folder / GENERATE("a.npz", "a.npz.gz");
  const Eigen::MatrixXf x = pts<float>(30'000, 4, 1);
  const auto write = [&] {
    pl::write_npz(path,
                  {{"x", x, {30'000, 2, 2}},
                   {"y", Eigen::Vector3i(7, 8, 9)},
                   {"twice", 2 * one_to_six()},
                   {"none", Eigen::MatrixXd(0, 3)}},
                  {.compress = compress});
    return bytes_in(path);
  };
  const std::string bytes = write();
  CHECK((bytes == write()));
  CHECK((bytes.size() < 480'000) == (compress || path.extension() == ".gz"));
  CHECK(pl::list_npz(path) == Names{"x", "y", "twice", "none"});
  CHECK((pl::read_npz<float>(path, "x") == x));
  CHECK(pl::read_npz_shape(path, "x") == Shape{30'000, 2, 2});
  CHECK(pl::read_npz_shape(path, "y") == Shape{3});
  CHECK(same(pl::read_npz(path, "twice"), 2 * one_to_six()));
  CHECK(same(pl::read_npz(path, "none"), Eigen::MatrixXd(0, 3)));
}

TEST_CASE("an archive may have no arrays") {
  const Scratch folder;
  pl::write_npz(folder / "a.npz", {});
  CHECK(bytes_in(folder / "a.npz") == bytes_in(fixture("empty.npz")));
  CHECK(pl::list_npz(folder / "a.npz").empty());
  CHECK_THROWS_WITH(pl::read_npz(folder / "a.npz", "x"), says("it has none"));
}

TEST_CASE("a refused write_npz leaves the old file") {
  const Scratch folder;
  const fs::path path = folder.write("a.npz", "old");
  const Eigen::MatrixXd x = one_to_six();
  CHECK_THROWS_WITH(pl::write_npz(path, {{"x", x}, {"x", x}}), says("\"x\": it is given twice"));
  CHECK_THROWS_WITH(pl::write_npz(path, {{"x", x, {5}}}), says("a.npz: array \"x\": the shape"));
  CHECK_THROWS_WITH(pl::write_npz(path, {{std::string(70'000, 'x'), x}}), says("too long"));
  CHECK_THROWS_WITH(pl::write_npz(path, {{"\xFF", x}}), says("cannot add it"));
  CHECK_THROWS_WITH(pl::write_npz(path, {{"x", x}}, {.limits = {.max_file_bytes = 99}}),
                    says("max_file_bytes"));
  CHECK_THROWS_WITH(
      pl::write_npz(path, {{"x", x}}, {.compress = true, .limits = {.max_stream_bytes = 99}}),
      says("max_stream_bytes"));
  CHECK(bytes_in(path) == "old");
  CHECK(folder.files() == std::set<std::string>{"a.npz"});
}

TEST_CASE("read_npz refuses bombs, lies and damage") {
  const Scratch folder;
  const auto read = [&](const std::string& bytes, const pl::Limits& limits = {}) {
    return pl::read_npz<std::uint8_t>(folder.write("a.npz", bytes), "x", limits).size();
  };
  const std::string zeros(2'000'000, '\0');
  const std::string bomb = archive_of(2'000'000, zeros, true);
  CHECK(read(bomb) == 2'000'000);
  CHECK_THROWS_WITH(read(bomb, {.max_stream_bytes = 1'000'000}), says("max_stream_bytes"));
  CHECK_THROWS_WITH(read(bomb, {.max_file_bytes = 100}), says("max_file_bytes"));
  CHECK_THROWS_WITH(read(bomb, {.max_header_bytes = 20}), says("max_header_bytes"));
  CHECK(read(archive_of(2'000'000, zeros, false), {.max_stream_bytes = 1000}) == 2'000'000);

  const bool deflate = GENERATE(false, true);
  const std::string body(1000, 'a');
  const std::string good = archive_of(1000, body, deflate);
  CHECK_THROWS_WITH(read(archive_of(pl::Index{1} << 50, body, deflate)), says("promises"));
  // The directory backs the header's lie, or hides what follows.
  const pl::Index lie = 1'000'000'000;
  CHECK_THROWS_WITH(read(with_field(archive_of(lie, body, deflate), size_field, lie + 128)),
                    says(deflate ? "damaged" : "claims"));
  CHECK_THROWS_WITH(read(with_field(archive_of(1000, zeros, deflate), size_field, 1128)),
                    says("array \"x\": it is damaged"));
  CHECK_THROWS_WITH(read(with_field(good, crc_field, 1)), says("CRC"));
  CHECK_THROWS_WITH(read(with_field(good, flags_field, 1, 2)), says("encrypted"));
  CHECK_THROWS_WITH(read(with_field(good, method_field, 12, 2)), says("method 12"));
  CHECK_THROWS_WITH(read(good.substr(0, good.size() - 30)), says("cut short"));
  CHECK_THROWS_WITH(read(std::string(error_page)), says("an HTML page, not a .npz file"));
  CHECK_THROWS_WITH(read(std::string(good).replace(good.rfind(".npy"), 4, ".xml")),
                    says("no .npy file in it"));

  pl::write_npz(folder / "b.npz", {{"x", one_to_six()}, {"y", one_to_six()}});
  std::string twins = bytes_in(folder / "b.npz");
  twins[twins.rfind("y.npy")] = 'x';
  CHECK_THROWS_WITH(read(twins), says("two arrays named \"x\""));
}
