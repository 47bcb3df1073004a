<?php
for ($end_ns = hrtime(true) + 150e6; hrtime(true) < $end_ns;) {
    md5(str_repeat('x', 100000));
}
header('Content-Length: 3');
echo "ok\n";
