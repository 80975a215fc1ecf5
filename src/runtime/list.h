#pragma once

#include <boost/intrusive/list.hpp>

namespace sluice::runtime {

// Intrusive lists, so that waiting and waking never allocate.
template <class Tag>
using Link =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::normal_link>>;

template <class T, class Tag>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<Link<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace sluice::runtime
