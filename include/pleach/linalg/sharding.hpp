// How the solvers work on an operator whose rows are spread over processes.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>

#include <exception>
#include <functional>
#include <string_view>
#include <utility>

namespace pleach {

/// One process's place among those that share an operator's rows. Each holds a run of consecutive
/// rows, in the order of the shards. The default is a single process that holds them all.
struct Sharding {
  Index shard = 0;      ///< This process's number.
  Index shards = 1;     ///< How many processes there are.
  Index first_row = 0;  ///< How many rows the earlier shards hold.

  /// Replaces `count` values by their sums over the shards, with the same bits on each.
  std::function<void(double* values, Index count)> sum{};

  /// Takes each shard's exception, or null. If there is any, throws the same one on every shard.
  std::function<void(const std::exception_ptr&)> agree{};
};

namespace detail {

template <class Plain>
Plain summed(const Sharding& sharding, Plain values) {
  if (sharding.sum) sharding.sum(values.data(), values.size());
  return values;
}

inline double summed(const Sharding& sharding, double value) {
  if (sharding.sum) sharding.sum(&value, 1);
  return value;
}

/// Every shard's `value`, in order.
inline Vector<double> gathered(const Sharding& sharding, double value) {
  Vector<double> values(sharding.shards);
  for (Index k = 0; k < values.size(); ++k) values[k] = k == sharding.shard ? value : 0;
  return summed(sharding, std::move(values));
}

/// Runs `work`, which must not communicate, so that if it throws on one shard it throws on all.
template <class Work>
void together(const Sharding& sharding, Work&& work) {
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    if (!sharding.agree) throw;
    error = std::current_exception();
  }
  if (sharding.agree) sharding.agree(error);
}

/// Reports progress. A cancellation on one shard cancels all.
inline void report(const Sharding& sharding, const ProgressCallback& callback,
                   const Progress& progress) {
  together(sharding, [&] { report(callback, progress); });
}

/// Fails on every shard unless all have the same `value`: they would fall out of step otherwise.
inline void require_shared(const Sharding& sharding, std::string_view operation,
                           std::string_view name, double value) {
  const Vector<double> values = gathered(sharding, value);
  for (Index k = 1; k < values.size(); ++k) {
    require(values[k] == values[0],
            "{}: {} must be the same on every shard, but is {} on shard 0 and {} on shard {}",
            operation, name, values[0], values[k], k);
  }
}

inline void require_shared(const Sharding& sharding, std::string_view operation, Key key) {
  require_shared(sharding, operation, "the key's first draw", Random(key).uniform());
}

}  // namespace detail
}  // namespace pleach
