// The tape of reverse mode: a record of how each variable was made from earlier ones.
//
// Each variable has a slot, which is never reused, and the backward pass keeps its adjoint there.
// A node makes one variable from two. A block makes a run of variables by any rule.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/scalar/dual_matrices.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

using Slot = std::uint32_t;

/// The serial number of a recording in the high half, and a slot in the low half. 0 is a constant.
using VarId = std::uint64_t;

inline std::atomic<std::uint32_t> recordings = 0;  // NOLINT(*-non-const-global-variables)

/// adjoint times slope, where 0 times anything is 0: a branch not taken leaves no NaN, and neither
/// does an infinite slope along which nothing moves.
template <class T>
T pulled(const T& adjoint, const T& slope) {
  return is_constant_zero(adjoint) || is_constant_zero(slope) ? T(0) : adjoint * slope;
}

/// Memory that is handed out in order, and taken back all at once.
class Arena {
 public:
  /// Room for `count` values of a trivially copyable type, on a cache line of its own.
  template <class U>
  U* take(Index count) {
    const std::size_t lines = ((to_size(count) * sizeof(U)) + sizeof(Line) - 1) / sizeof(Line);
    for (; chunk_ < chunks_.size() && used_ + lines > chunks_[chunk_].lines; ++chunk_) used_ = 0;
    if (chunk_ == chunks_.size()) {
      const std::size_t size =
          std::max(lines, std::size_t{64} << std::min<std::size_t>(chunk_, 12));
      chunks_.push_back({Lines(new Line[size]), size});
    }
    return static_cast<U*>(
        static_cast<void*>(chunks_[chunk_].data.get() + std::exchange(used_, used_ + lines)));
  }

  void clear() { chunk_ = used_ = 0; }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];  // NOLINT(*-avoid-c-arrays)
  };
  using Lines = std::unique_ptr<Line[]>;  // NOLINT(*-avoid-c-arrays): left uninitialised.
  struct Chunk {
    Lines data;
    std::size_t lines;
  };

  std::vector<Chunk> chunks_;
  std::size_t chunk_ = 0;
  std::size_t used_ = 0;
};

/// The record of one call of a function of `Var<T>`.
template <class T>
class Tape {
 public:
  /// What a block's rule is given in the backward pass.
  struct Backward {
    T* adjoints;     ///< By slot. The rule adds to those of its inputs.
    const T* own;    ///< The adjoints of the block's variables.
    Arena& scratch;  ///< Cleared for each block.
  };
  using Rule = std::function<void(const Backward&)>;

  /// While this lives, the thread's variables are recorded on `tape`, which starts empty.
  class Recording {
   public:
    explicit Recording(Tape& tape) : outer_(std::exchange(active_, &tape)) {
      ++open_tapes;
      tape.clear();
      // Serial numbers start at 1, so that no variable has the id of a constant.
      tape.base_ = VarId{(recordings++ % ~Slot{0}) + 1} << 32U;
      tape.next_ = tape.base_ + 1;  // Slot 0 receives the adjoints of constants.
    }
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording() {
      --open_tapes;
      active_ = outer_;
    }

   private:
    Tape* outer_;
  };

  /// The tape that this thread is recording, or null.
  static Tape* active() { return active_; }

  /// A new variable that moves by `da` times variable a and `db` times variable b.
  PLEACH_FORCE_INLINE static VarId node(VarId a, T da, VarId b, T db) {
    Tape* const tape = active_;
    if (tape == nullptr || ((a ^ tape->base_) | (b ^ tape->base_)) >> 32U != 0) refuse();
    if (tape->free_ == tape->end_) tape->grow();
    *tape->free_++ = {static_cast<Slot>(a), static_cast<Slot>(b), da, db};
    return tape->next_++;
  }

  /// The first of `count` new variables. Without a rule they are inputs.
  VarId block(Index count, Rule rule = {}) {
    const VarId first = std::exchange(next_, next_ + to_size(count));
    require(next_ >> 32U == base_ >> 32U, "grad: a tape holds at most 2^32 variables");
    blocks_.push_back({free_ - nodes_.get(), static_cast<Slot>(first), count, std::move(rule)});
    return first;
  }

  /// The slot of a constant or of one of this tape's variables.
  [[nodiscard]] Slot slot(VarId id) const {
    if (id != 0 && (id ^ base_) >> 32U != 0) refuse();
    return static_cast<Slot>(id);
  }

  /// Room for what a rule needs, until the tape is cleared.
  Arena& kept() { return kept_; }

  /// Temporary room for one operation. Each call frees what the last one took.
  Arena& scratch() {
    scratch_.clear();
    return scratch_;
  }

  /// The number of slots.
  [[nodiscard]] Index size() const { return static_cast<Index>(next_ - base_); }

  /// Passes the adjoints of later variables on to earlier ones, down to the inputs.
  void propagate(T* adjoints, Arena& scratch) const {
    const T* own = adjoints + size();
    const Node* node = free_;
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      for (const Node* const first = nodes_.get() + block->nodes_before; node != first;) {
        const T adjoint = *--own;
        --node;
        if constexpr (std::is_floating_point_v<T>) {
          // Where both products are finite, as is usual, `pulled`'s tests for 0 are not needed.
          if (is_finite((adjoint * node->da) + (adjoint * node->db))) {
            const T to_b = adjoint * node->db;
            adjoints[node->a] += adjoint * node->da;
            adjoints[node->b] += to_b;
            continue;
          }
        }
        adjoints[node->a] += pulled(adjoint, node->da);
        adjoints[node->b] += pulled(adjoint, node->db);
      }
      own = adjoints + block->first;
      if (!block->rule || std::all_of(own, own + block->count, is_constant_zero<T>)) continue;
      scratch.clear();
      block->rule({adjoints, own, scratch});
    }
  }

  /// Forgets the record, and keeps its memory.
  void clear() {
    free_ = nodes_.get();
    blocks_.clear();
    kept_.clear();
  }

  [[noreturn]] static void refuse() {
    fail(
        "grad: a variable is used outside the call that made it: it was kept from an earlier call, "
        "taken to another thread, or captured by an inner derivative. Keep its value_of, or pass "
        "it to the inner derivative as a further argument");
  }

 private:
  struct Node {
    Slot a, b;
    T da, db;
  };
  struct Block {
    Index nodes_before;
    Slot first;
    Index count;
    Rule rule;
  };

  using Nodes = std::unique_ptr<Node[]>;  // NOLINT(*-avoid-c-arrays): left uninitialised.

  /// Kept out of `node`, which a vector's `push_back` would make too large to inline.
  PLEACH_COLD void grow() {
    const Index count = free_ - nodes_.get();
    const Index room = std::max<Index>(2 * count, 256);
    Nodes larger(new Node[to_size(room)]);
    free_ = std::copy_n(nodes_.get(), count, larger.get());
    end_ = larger.get() + room;
    nodes_ = std::move(larger);
  }

  static inline thread_local Tape* active_ = nullptr;  // NOLINT(*-non-const-global-variables)

  VarId base_ = 0;
  VarId next_ = 0;
  Nodes nodes_;
  Node* free_ = nullptr;
  Node* end_ = nullptr;
  std::vector<Block> blocks_;
  Arena kept_;
  Arena scratch_;
};

}  // namespace pleach::detail
