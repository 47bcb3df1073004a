<?php
// The query string says what a request does.
function log_span($label, $start_ns)
{
    $line = sprintf("%s %d %d %d\n", $label, getmypid(), $start_ns, hrtime(true));
    // FILE_APPEND takes no lock.
    file_put_contents(getenv('SPANS'), $line, FILE_APPEND);
}

$start_ns = hrtime(true);
$mode = $_SERVER['QUERY_STRING'];
if ($mode == 'cart' || $mode == 'export') {
    session_save_path(__DIR__ . '/sessions');
    session_id('customer');
    session_start();
    log_span('wait', $start_ns);
}
if ($mode == 'export') {
    $start_ns = hrtime(true);
    while (hrtime(true) - $start_ns < 400e6) {
        password_hash('secret', PASSWORD_BCRYPT, ['cost' => 6]);
    }
    log_span('export', $start_ns);
}
if ($mode == 'slow') {
    usleep(60000);
}
header('Content-Length: 3');
echo "ok\n";
