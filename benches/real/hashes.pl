# Perl splitting log lines into hashes of arrays, and joining them again.
use strict;
use warnings;

my $sum = 0;
for my $day (1 .. 3) {
    my %visits;
    for my $number (1 .. 10_000) {
        my $line = join ' ', 'host' . ($number * 7919 + $day) % 4_000, '/page' x (1 + $number % 9), $number;
        my ($host, $path, $time) = split / /, $line;
        push @{ $visits{$host} }, { path => $path, time => $time };
    }
    $sum += length join ',', map { "$_->{path}?$_->{time}" } @{ $visits{$_} } for sort keys %visits;
}
print "$sum\n";
