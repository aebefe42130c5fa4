#include "ngx_module/usage/usage_batch.hpp"

#include <catch2/catch.hpp>

using namespace headgate;

// Files that a released version wrote have to stay readable.
TEST_CASE("a spool file of format 1 is read and written") {
    const std::string text =
        "headgate-usage 1\nbatch\tab12\t7\t2027-01-31\nrow\t3\t15\tAcme Ltd\tshop\n";
    const std::vector<UsageBatch> batches{{"ab12", 7, "2027-01-31", {{"Acme Ltd\tshop", 3, 15}}}};
    CHECK(parse_spool(text) == batches);
    CHECK(format_spool(batches) == text);
}

TEST_CASE("a spool file that is newer or damaged is refused whole") {
    CHECK_THROWS_WITH(parse_spool("headgate-usage 2\n"), Catch::Contains("does not start"));
    CHECK_THROWS_WITH(parse_spool("headgate-usage 1\nbatch\ta\t1\tday\nrow\t3\t1"),
                      Catch::Contains("cut short"));
    CHECK_THROWS(parse_spool("headgate-usage 1\nrow\t3\t1\ta\tb\n"));
}
