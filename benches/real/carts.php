<?php
// PHP building, serialising and regrouping nested arrays and objects with cycles.
class Line
{
    public function __construct(public object $cart, public string $item, public array $options) {}
}

$sum = 0;
$shelves = [];
for ($number = 0; $number < 10000; $number++) {
    $cart = new stdClass();
    for ($line = 0; $line <= $number % 4; $line++) {
        $item = 'item-' . ($number * 7919 + $line) % 9000;
        $cart->lines[] = new Line($cart, $item, ['size' => $line, 'note' => str_repeat('n', $number % 90)]);
    }
    $rows = array_map(fn ($line) => [strtoupper($line->item), $line->options], $cart->lines);
    $shelves[$item][] = unserialize(serialize($rows));
    $sum += strlen(implode(',', array_column($rows, 0)));
}
echo $sum + count($shelves, COUNT_RECURSIVE), "\n";
